#pragma once

#include <reprise/bench/context.hpp>
#include <reprise/bench/detail/home.hpp>
#include <reprise/bench/detail/units.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/seconds.hpp>
#include <reprise/bench/time_unit.hpp>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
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
  /// With none, JSON and CSV have nanoseconds, and a table has the unit that suits each time.
  std::optional<TimeUnit> time_unit{};
  std::optional<bool> color{};  ///< With none, standard output has colour if it is a terminal.
  Context context{};            ///< More facts for the reports.
  bool report_aggregates_only = false;   ///< Sum up the repetitions, in place of listing them.
  bool display_aggregates_only = false;  ///< The same, for standard output alone.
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

inline void add_min_time_flag(CLI::App& app, RunOptions& run) {
  const std::string flag = "--benchmark_min_time";
  const auto store = [flag, &run](const std::string& text) {
    run.iterations.reset();
    if (!text.ends_with('x')) {
      run.min_time = Seconds{parse_amount(flag, text, "s")};
      return;
    }
    const double count = parse_amount(flag, text, "x");
    if (count < 1 || count > 1e18 || count != std::floor(count)) {
      throw CLI::ValidationError{
          flag, "expected a whole number of iterations, such as 100x, but found '" + text + "'"};
    }
    run.iterations = static_cast<std::int64_t>(count);
  };
  app.add_option_function<std::string>(flag, store,
                                       "Sample each at least this long, or for N iterations")
      ->type_name("SECONDS|Nx")
      ->default_str(format_exact(run.min_time.count()));
}

inline void add_context_flag(CLI::App& app, Context& context) {
  const std::string flag = "--benchmark_context";
  const auto store = [flag, &context](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const std::size_t sign = pair.find('=');
      if (sign == 0 || sign == std::string::npos) {
        throw CLI::ValidationError{flag, "expected KEY=VALUE, but found '" + pair + "'"};
      }
      set_entry(context, pair.substr(0, sign), pair.substr(sign + 1));
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, store, "Add facts to the reports")
      ->type_name("KEY=VALUE,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

inline void add_report_flags(CLI::App& app, Flags& flags) {
  add_format_flag(app, "--benchmark_format", flags.format, "The format of standard output");
  const auto store_path = [&flags](const std::string& path) { flags.out = expand_home(path); };
  app.add_option_function<std::string>("--benchmark_out", store_path, "Also write the results here")
      ->type_name("FILE");
  add_format_flag(app, "--benchmark_out_format", flags.out_format, "The format of that file");

  const std::vector<std::string> units{"ns", "us", "ms", "s"};  // in the order of `TimeUnit`
  const auto store_unit = [units, &flags](const std::string& name) {
    flags.time_unit = static_cast<TimeUnit>(std::ranges::find(units, name) - units.begin());
  };
  app.add_option_function<std::string>("--benchmark_time_unit", store_unit, "The unit of all times")
      ->check(CLI::IsMember(units));

  const std::vector<std::string> choices{"auto", "true", "false", "yes", "no",
                                         "on",   "off",  "1",     "0"};
  const auto store_color = [choices, &flags](const std::string& name) {
    const auto place = std::ranges::find(choices, name) - choices.begin();
    flags.color = place == 0 ? std::nullopt : std::optional{place % 2 == 1};
  };
  app.add_option_function<std::string>("--benchmark_color", store_color,
                                       "Whether the table has colour")
      ->transform(CLI::IsMember(choices, CLI::ignore_case).description("auto|true|false"))
      ->type_name("");

  add_context_flag(app, flags.context);
  app.add_flag("--benchmark_report_aggregates_only", flags.report_aggregates_only,
               "Report the mean, median and spread of the repetitions, in place of each");
  app.add_flag("--benchmark_display_aggregates_only", flags.display_aggregates_only,
               "The same, for standard output alone");
}

inline void add_sampling_flags(CLI::App& app, RunOptions& run) {
  add_min_time_flag(app, run);
  app.add_flag("--benchmark_dry_run", run.dry_run,
               "Run one iteration of each, to see that all work");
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
  detail::add_report_flags(app, flags);
  app.option_defaults()->multi_option_policy(usual_policy);
}

}  // namespace reprise::inline REPRISE_ABI::bench
