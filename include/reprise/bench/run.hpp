#pragma once

#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/detail/interleave.hpp>
#include <reprise/bench/detail/plan.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/registry.hpp>
#include <reprise/bench/result.hpp>

#include <functional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

/// The names that `filter` selects, with their baselines, in the order that `run` reports them.
/// Throws `ArgumentError` for a bad filter, and `Error` for a bad registration.
inline std::vector<std::string> list(const Registry& registry, const std::string& filter = {}) {
  std::vector<std::string> names;
  for (const detail::Group& group : detail::plan(registry, detail::Filter{filter})) {
    for (const detail::Case& each : group) {
      names.push_back(each.name);
    }
  }
  return names;
}

/// Measures the selected benchmarks, and hands each result to `on_result` as soon as it is known.
/// A benchmark that throws is a `Failed` result. This throws only as `list` does, before any runs.
inline std::vector<Result> run(const Registry& registry, const RunOptions& options = {},
                               const std::function<void(const Result&)>& on_result = {}) {
  return detail::measure_all(registry, options, detail::SystemClock{}, on_result);
}

}  // namespace reprise::inline REPRISE_ABI::bench
