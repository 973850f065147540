#pragma once

#include <reprise/bench/benchmark.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>

#include <deque>
#include <string>
#include <utility>

namespace reprise::inline REPRISE_ABI::bench {

/// Benchmarks, in the order that they were added.
class Registry {
 public:
  /// The registry that `REPRISE_BENCHMARK` fills and `main` runs.
  REPRISE_DETAIL_VISIBLE static Registry& global() {
    static Registry registry;
    return registry;
  }

  /// Adds a benchmark, and returns it for its options. It lives as long as the registry.
  Benchmark* add(std::string name, Benchmark::Function function) {
    return &inside_.emplace_back(
        reprise::detail::Inside::make<Benchmark>(std::move(name), std::move(function)));
  }

 private:
  friend reprise::detail::Inside;

  std::deque<Benchmark> inside_;  // growing a deque moves no element
};

}  // namespace reprise::inline REPRISE_ABI::bench

/// Registers a function `void(State&)` and names it as it is written, at namespace scope. Options
/// follow:
///
///     REPRISE_BENCHMARK(call<float, rp::gpu<>>)->name("call/reprise")->baseline("call/raw");
#define REPRISE_BENCHMARK(...)                                                        \
  [[maybe_unused]] static const auto* const REPRISE_DETAIL_UNIQUE(reprise_benchmark_, \
                                                                  __COUNTER__) =      \
      ::reprise::bench::Registry::global().add(#__VA_ARGS__, __VA_ARGS__)
