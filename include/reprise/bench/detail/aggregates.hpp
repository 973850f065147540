#pragma once

#include <reprise/bench/detail/statistics.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/bench/seconds.hpp>

#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

inline double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// There must be two values or more.
inline double standard_deviation(std::span<const double> values) {
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

inline double variation(std::span<const double> values) {
  return mean(values) == 0 ? 0 : standard_deviation(values) / mean(values);
}

/// Applies one statistic to each figure of some repetitions.
inline Measurement aggregated(std::span<const Measurement> all,
                              double (*statistic)(std::span<const double>)) {
  const auto over = [&](auto figure) -> std::optional<double> {
    std::vector<double> values;
    for (const Measurement& each : all) {
      const std::optional<double> value = figure(each);
      if (!value) return std::nullopt;
      values.push_back(*value);
    }
    return statistic(values);
  };
  Measurement result;
  for (const auto time : {&Measurement::median, &Measurement::p99, &Measurement::cpu})
    result.*time =
        Seconds{over([&](const Measurement& each) { return (each.*time).count(); }).value_or(0)};
  for (const auto rate :
       {&Measurement::ratio, &Measurement::bytes_per_second, &Measurement::items_per_second})
    result.*rate = over([&](const Measurement& each) { return each.*rate; });
  result.noise = over([](const Measurement& each) { return each.noise; }).value_or(0);
  for (const auto& counter : all.front().counters) {
    const auto value = over([&](const Measurement& each) {
      const auto found = each.counters.find(counter.first);
      return found == each.counters.end() ? std::nullopt : std::optional(found->second);
    });
    if (value) result.counters[counter.first] = *value;
  }
  result.iterations = std::ssize(all);
  result.settled = true;
  for (const Measurement& each : all) {
    result.samples += each.samples;
    result.settled = result.settled && each.settled;
    if (!each.warnings.empty()) result.warnings = each.warnings;
  }
  return result;
}

/// The rows that stand for all the repetitions of one benchmark. If any has no time, or there is
/// only one, they stand for themselves.
inline std::vector<Result> aggregates_of(const std::vector<Result>& repetitions) {
  std::vector<Measurement> all;
  for (const Result& each : repetitions) {
    if (const auto* measured = std::get_if<Measurement>(&each.outcome)) all.push_back(*measured);
  }
  if (all.size() < 2 || all.size() != repetitions.size()) return repetitions;
  std::vector<Result> rows;
  for (const auto& [name, statistic] :
       std::array{std::pair{"mean", &mean}, std::pair{"median", &median},
                  std::pair{"stddev", &standard_deviation}, std::pair{"cv", &variation}}) {
    rows.push_back({repetitions.front().name + '_' + name, repetitions.front().baseline, 0,
                    aggregated(all, statistic), name});
  }
  return rows;
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
