#pragma once

/// \file
/// The entry point of a benchmark program. It needs CLI11 and nlohmann_json, which nvcc is slow
/// to compile, so include it in one .cpp file.

#include <reprise/bench.hpp>
#include <reprise/bench/command.hpp>
#include <reprise/bench/detail/clock.hpp>

#include <cstddef>
#include <iostream>

namespace reprise::inline REPRISE_ABI::bench {

/// Runs the registered benchmarks as the command line asks. Returns 0 if each ran or was skipped,
/// 1 if one failed, was badly registered or could not be reported, and 2 for a bad command line.
inline int main(int argc, const char* const* argv) {
  return detail::run_program(Registry::global(), {argv, static_cast<std::size_t>(argc)},
                             detail::SystemClock{}, std::cout, std::cerr);
}

}  // namespace reprise::inline REPRISE_ABI::bench

/// Defines the program's `main`. Write it at global scope; a semicolon may follow.
#define REPRISE_BENCHMARK_MAIN() \
  int main(int argc, char** argv) { return ::reprise::bench::main(argc, argv); }
