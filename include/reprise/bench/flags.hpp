#pragma once

#include <reprise/bench/detail/units.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/seconds.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

/// How results are written: as a table for people, or for programs.
enum class Format : std::uint8_t { console, json, csv };

/// What the command line asks for.
struct Flags {
  /// What to run, and for how long.
  RunOptions run;
  bool list_tests = false;           ///< Print the names, and run nothing.
  Format format = Format::console;   ///< The format of standard output.
  std::string out;                   ///< A file for the results, or empty.
  Format out_format = Format::json;  ///< The format of that file.
};

namespace detail {

/// Parses a finite number, zero or more, which `unit` may follow.
inline double parse_amount(const std::string& flag, const std::string& text,
                           std::string_view unit) {
  const char* const last = text.data() + text.size() - (text.ends_with(unit) ? unit.size() : 0);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error != std::errc{} || end != last || !std::isfinite(value) || value < 0) {
    throw CLI::ValidationError{flag, "expected a number, zero or more, such as 0.5" +
                                         std::string{unit} + ", but found '" + text + "'"};
  }
  return value;
}

/// `Target` is `Seconds`, or an optional one.
template <class Target>
CLI::Option* add_time_flag(CLI::App& app, const std::string& flag, Target& target,
                           const std::string& help) {
  const auto store = [flag, &target](const std::string& text) {
    target = Seconds{parse_amount(flag, text, "s")};
  };
  return app.add_option_function<std::string>(flag, store, help)->type_name("SECONDS");
}

inline void add_format_flag(CLI::App& app, const std::string& flag, Format& target,
                            const std::string& help) {
  const std::vector<std::string> names{"console", "json", "csv"};  // in the order of `Format`
  const auto store = [names, &target](const std::string& name) {
    target = static_cast<Format>(std::ranges::find(names, name) - names.begin());
  };
  app.add_option_function<std::string>(flag, store, help)
      ->check(CLI::IsMember(names))
      ->default_str(names.at(static_cast<std::size_t>(target)));
}

inline void add_sampling_flags(CLI::App& app, RunOptions& run) {
  add_time_flag(app, "--benchmark_min_time", run.min_time, "Sample each at least this long")
      ->default_str(format_exact(run.min_time.count()));
  add_time_flag(app, "--benchmark_max_time", run.max_time,
                "Stop after this long, however noisy (default: 4 times the minimum)");
  add_time_flag(app, "--benchmark_min_warmup_time", run.warm_up_time, "Warm each up this long")
      ->default_str(format_exact(run.warm_up_time.count()));
  add_time_flag(app, "--benchmark_sample_time", run.sample_time, "The length of one sample")
      ->default_str(format_exact(run.sample_time.count()));
  add_time_flag(app, "--benchmark_gate_timeout", run.gate_timeout,
                "Hold a stream's work back at most this long")
      ->default_str(format_exact(run.gate_timeout.count()));

  const std::string flag = "--benchmark_max_uncertainty";
  const auto store = [flag, &run](const std::string& text) {
    run.max_uncertainty = parse_amount(flag, text, "%") / 100;
  };
  app.add_option_function<std::string>(flag, store, "Stop at this standard error of the median")
      ->type_name("PERCENT")
      ->default_str(format_exact(100 * run.max_uncertainty));
}

}  // namespace detail

/// Adds the harness's flags to `app`, a program or a subcommand. Parsing stores them in `flags`,
/// which must live until then. A flag that Google Benchmark also has keeps the same name. The app's
/// other options are not affected.
inline void add_flags(CLI::App& app, Flags& flags) {
  // The last use of a flag wins, since scripts append flags to a command that may already have
  // them.
  const auto usual_policy = app.option_defaults()->get_multi_option_policy();
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);

  app.add_option("--benchmark_filter", flags.run.filter,
                 "Run the names that match, and their baselines; a leading '-' inverts it")
      ->type_name("REGEX");
  app.add_flag("--benchmark_list_tests", flags.list_tests, "Print the names and run nothing");
  app.add_option("--benchmark_repetitions", flags.run.repetitions, "Measure each this many times")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""))
      ->capture_default_str();
  detail::add_sampling_flags(app, flags.run);

  detail::add_format_flag(app, "--benchmark_format", flags.format, "The format of standard output");
  app.add_option("--benchmark_out", flags.out, "Also write the results here")->type_name("FILE");
  detail::add_format_flag(app, "--benchmark_out_format", flags.out_format,
                          "The format of that file");
  app.option_defaults()->multi_option_policy(usual_policy);
}

}  // namespace reprise::inline REPRISE_ABI::bench
