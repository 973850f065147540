#pragma once

#include <reprise/bench/console.hpp>
#include <reprise/bench/context.hpp>
#include <reprise/bench/csv.hpp>
#include <reprise/bench/detail/results_file.hpp>
#include <reprise/bench/flags.hpp>
#include <reprise/bench/json.hpp>
#include <reprise/bench/machine.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/error.hpp>

#include <optional>
#include <ostream>
#include <span>
#include <sstream>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// A run's results, on standard output and in the file that the flags may name.
class Reports {
 public:
  /// Throws `Error` if the file cannot be opened.
  Reports(const Flags& flags, std::ostream& out)
      : printed_{&out, flags.format, {}}, saved_{&contents_, flags.out_format, {}} {
    if (!flags.out.empty()) {
      file_.emplace(flags.out);
    }
  }

  /// Collects the context, and prints the heading of any console table.
  void begin(std::span<const std::string> names) {
    context_ = collect_context();
    for (Report* report : {&printed_, &saved_}) {
      if (report->format == Format::console) {
        report->table.emplace(*report->out, context_, names);
      }
    }
  }

  /// A table grows as results arrive; JSON and CSV wait for the last.
  void add(const Result& result) {
    for (Report* report : {&printed_, &saved_}) {
      if (report->table) {
        report->table->add(result);
      }
    }
  }

  /// Completes both reports, and returns a message for each that could not be written.
  [[nodiscard]] std::vector<std::string> finish(std::span<const Result> results) {
    std::vector<std::string> problems;
    try {
      if (file_) {  // first, since a closed pipe on standard output may end the process
        complete(saved_, results);
        file_->write(contents_.str());
      }
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
    complete(printed_, results);
    if (!printed_.out->flush()) {
      problems.emplace_back("could not write the results to standard output");
    }
    return problems;
  }

 private:
  struct Report {
    std::ostream* out;
    Format format;
    std::optional<ConsoleTable> table;
  };

  void complete(const Report& report, std::span<const Result> results) const {
    if (report.format == Format::json) {
      write_json(*report.out, context_, results);
    } else if (report.format == Format::csv) {
      write_csv(*report.out, results);
    }
  }

  Context context_;
  std::optional<ResultsFile> file_;
  std::ostringstream contents_;  // of the file
  Report printed_;
  Report saved_;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
