#pragma once

/// \file
/// The harness as part of a program with a command line of its own. It needs CLI11 and
/// nlohmann_json.
///
///     reprise::bench::Flags flags;
///     reprise::bench::add_flags(*app.add_subcommand("bench"), flags);
///     app.parse(argc, argv);
///     return reprise::bench::run_command(registry, flags);

#include <reprise/bench/context.hpp>
#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/detail/interleave.hpp>
#include <reprise/bench/detail/reports.hpp>
#include <reprise/bench/flags.hpp>
#include <reprise/bench/registry.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/bench/run.hpp>
#include <reprise/error.hpp>

#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {
namespace detail {

inline constexpr int exit_success = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_misuse = 2;

inline int list_or_run(const Registry& registry, const Flags& flags, const Clock& clock,
                       std::ostream& out, std::ostream& err) {
  const std::vector<std::string> names = list(registry, flags.run.filter);
  if (names.empty()) {
    throw ArgumentError{"no benchmark matches the filter '" + flags.run.filter +
                        "'; --benchmark_list_tests prints the names"};
  }
  if (flags.list_tests) {
    for (const std::string& name : names) {
      out << name << '\n';
    }
    return exit_success;
  }

  Reports reports{flags, out};
  reports.begin(names);
  int failures = 0;
  const auto results = measure_all(registry, flags.run, clock, [&](const Result& result) {
    failures += std::holds_alternative<Failed>(result.outcome) ? 1 : 0;
    reports.add(result);
  });

  std::vector<std::string> problems = reports.finish();
  if (failures > 0) {
    problems.push_back(std::to_string(failures) + " of " + std::to_string(results.size()) +
                       " benchmark runs failed");
  }
  for (const std::string& problem : problems) {
    err << "error: " << problem << '\n';
  }
  return problems.empty() ? exit_success : exit_failure;
}

/// `main`, with everything that it takes from the process passed in.
inline int run_program(const Registry& registry, std::span<const char* const> command_line,
                       const Clock& clock, std::ostream& out, std::ostream& err) {
  CLI::App app{"Times this program's benchmarks."};
  Flags flags;
  try {
    add_flags(app, flags);
    app.parse(static_cast<int>(command_line.size()), command_line.data());
    return list_or_run(registry, flags, clock, out, err);
  } catch (const CLI::ParseError& error) {
    // This prints the message, or the help, and returns; it does not end the process.
    return app.exit(error, out, err) == 0 ? exit_success : exit_misuse;
  } catch (const ArgumentError& error) {
    err << "error: " << error.what() << '\n';
    return exit_misuse;
  } catch (const std::exception& error) {
    err << "error: " << error.what() << '\n';
    return exit_failure;
  }
}

}  // namespace detail

/// Lists, or runs and reports, as `flags` ask. Returns 0, or 1 after saying on `err` that a
/// benchmark failed or a report could not be written. Throws `ArgumentError` for a filter that is
/// bad or matches nothing, and `Error` for a bad registration or a file that cannot be opened.
inline int run_command(const Registry& registry, const Flags& flags, std::ostream& out = std::cout,
                       std::ostream& err = std::cerr) {
  return detail::list_or_run(registry, flags, detail::SystemClock{}, out, err);
}

}  // namespace reprise::inline REPRISE_ABI::bench
