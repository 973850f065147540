#pragma once

#include <reprise/bench/console.hpp>
#include <reprise/bench/context.hpp>
#include <reprise/bench/csv.hpp>
#include <reprise/bench/detail/aggregates.hpp>
#include <reprise/bench/detail/results_file.hpp>
#include <reprise/bench/flags.hpp>
#include <reprise/bench/json.hpp>
#include <reprise/bench/machine.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/error.hpp>

#include <unistd.h>

#include <iostream>
#include <map>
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
      : flags_{flags},
        printed_{&out, flags.format, flags.report_aggregates_only || flags.display_aggregates_only},
        saved_{&contents_, flags.out_format, flags.report_aggregates_only} {
    if (!flags.out.empty()) {
      file_.emplace(flags.out);
    }
  }

  /// Collects the context, and prints the heading of any console table.
  void begin(std::span<const std::string> names) {
    context_ = collect_context();
    for (const auto& [key, value] : flags_.context) {
      set_entry(context_, key, value);
    }
    const bool color =
        flags_.color.value_or(printed_.out == &std::cout && ::isatty(STDOUT_FILENO) != 0);
    for (Report* report : {&printed_, &saved_}) {
      std::vector<std::string> longest(names.begin(), names.end());
      for (std::string& name : longest) {
        name += report->aggregates_only ? "_median" : "";
      }
      if (report->format == Format::console) {
        report->table.emplace(*report->out, context_, longest,
                              ConsoleStyle{flags_.time_unit, color && report == &printed_});
      }
    }
  }

  /// A table grows as results arrive; JSON and CSV wait for the last.
  void add(const Result& result) {
    std::vector<Result>& repetitions = by_name_[result.name];
    repetitions.push_back(result);
    const bool is_last = flags_.run.dry_run || result.repetition + 1 == flags_.run.repetitions;
    for (Report* report : {&printed_, &saved_}) {
      if (report->aggregates_only && !is_last) {
        continue;
      }
      for (const Result& row :
           report->aggregates_only ? aggregates_of(repetitions) : std::vector{result}) {
        report->rows.push_back(row);
        if (report->table) {
          report->table->add(row);
        }
      }
    }
  }

  /// Completes both reports, and returns a message for each that could not be written.
  [[nodiscard]] std::vector<std::string> finish() {
    std::vector<std::string> problems;
    try {
      if (file_) {  // first, since a closed pipe on standard output may end the process
        complete(saved_);
        file_->write(contents_.str());
      }
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
    complete(printed_);
    if (!printed_.out->flush()) {
      problems.emplace_back("could not write the results to standard output");
    }
    return problems;
  }

 private:
  struct Report {
    std::ostream* out;
    Format format;
    bool aggregates_only;
    std::optional<ConsoleTable> table{};
    std::vector<Result> rows{};
  };

  void complete(const Report& report) const {
    const TimeUnit unit = flags_.time_unit.value_or(TimeUnit::ns);
    if (report.format == Format::json) {
      write_json(*report.out, context_, report.rows, unit);
    } else if (report.format == Format::csv) {
      write_csv(*report.out, report.rows, unit);
    }
  }

  Flags flags_;
  Context context_;
  std::map<std::string, std::vector<Result>> by_name_;
  std::optional<ResultsFile> file_;
  std::ostringstream contents_;  // of the file
  Report printed_;
  Report saved_;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
