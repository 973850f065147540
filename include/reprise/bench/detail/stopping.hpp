#pragma once

#include <reprise/bench/detail/statistics.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/seconds.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Caps the iteration count. A loop that the compiler has optimised away takes no time at any
/// count.
inline constexpr std::int64_t max_iterations = 1'000'000'000;

/// The count that would fill `target`, given that `count` iterations took `length`. It grows at
/// most tenfold, as a short sample predicts poorly. It never shrinks, as a sample that ran long
/// was more likely interrupted than too large.
inline std::int64_t next_iteration_count(std::int64_t count, Seconds length, Seconds target) {
  constexpr double max_growth = 10;
  const double growth = length * max_growth > target ? target / length : max_growth;
  const std::int64_t next = std::llround(static_cast<double>(count) * growth);
  return std::max(count, std::min(next, max_iterations));
}

/// Whether the median of `times` is known as closely as `options` ask.
inline bool has_settled(std::span<const double> times, const RunOptions& options) {
  constexpr std::size_t min_samples = 10;  // the quartiles of fewer say little
  return times.size() >= min_samples && uncertainty(times) <= options.max_uncertainty;
}

inline Seconds max_time(const RunOptions& options) {
  return options.max_time.value_or(4 * options.min_time);
}

/// Whether a benchmark has had enough, after `elapsed` of sampling gave `times`.
inline bool should_stop(std::span<const double> times, Seconds elapsed, const RunOptions& options) {
  constexpr std::size_t min_samples = 3;  // the fewest whose median ignores an outlier
  if (options.dry_run || options.iterations) {
    return !times.empty();
  }
  if (elapsed >= max_time(options)) {
    return times.size() >= min_samples;
  }
  return elapsed >= options.min_time && has_settled(times, options);
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
