#pragma once

#include <reprise/detail/base/config.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

// Timings have a long tail of interruptions, so everything here rests on ranks, not on means.
namespace reprise::inline REPRISE_ABI::bench::detail {

/// The value below which `fraction` of `values` lie, interpolated between the two nearest ranks.
/// `values` must not be empty.
inline double quantile(std::span<const double> values, double fraction) {
  std::vector<double> sorted(values.begin(), values.end());
  std::sort(sorted.begin(), sorted.end());
  const double rank = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  const auto above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], rank - std::floor(rank));
}

inline double median(std::span<const double> values) { return quantile(values, 0.5); }

/// The spread of `values` as a fraction of their median. It comes from the quartiles, and is
/// scaled to equal the relative standard deviation when the values are normal.
inline double noise(std::span<const double> values) {
  constexpr double deviations_between_quartiles = 1.349;
  const double spread = quantile(values, 0.75) - quantile(values, 0.25);
  const double centre = median(values);
  return centre > 0 ? spread / deviations_between_quartiles / centre : 0;
}

/// The standard error of the median, as a fraction of it, for independent normal values. Unlike the
/// noise, it shrinks as values are added, so the stopping rule uses it.
inline double uncertainty(std::span<const double> values) {
  return noise(values) * std::sqrt(std::numbers::pi / 2 / static_cast<double>(values.size()));
}

/// The median of `values[i] / baseline[i]`: a drift that slows both in one round cancels out.
/// Rounds in which the baseline took no time have no ratio.
inline std::optional<double> paired_ratio(std::span<const double> values,
                                          std::span<const double> baseline) {
  std::vector<double> ratios;
  for (std::size_t i = 0; i < std::min(values.size(), baseline.size()); ++i) {
    if (baseline[i] > 0) {
      ratios.push_back(values[i] / baseline[i]);
    }
  }
  return ratios.empty() ? std::nullopt : std::optional{median(ratios)};
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
