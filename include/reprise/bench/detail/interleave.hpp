#pragma once

#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/detail/plan.hpp>
#include <reprise/bench/detail/sampler.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/registry.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/bench/seconds.hpp>

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Samples the cases round-robin until all are done, so that all see the same drift in clocks and
/// load. The order rotates each round, so that no case always runs first.
inline void sample_in_rounds(std::span<Sampler> samplers, const Clock& clock) {
  std::vector<Sampler*> order;
  for (Sampler& sampler : samplers) {
    if (sampler.live()) {
      order.push_back(&sampler);
    }
  }
  const auto start = clock.wall();
  const auto all_done = [&] {
    const Seconds share = Seconds{clock.wall() - start} / static_cast<double>(order.size());
    return std::all_of(order.begin(), order.end(),
                       [&](const Sampler* sampler) { return sampler->done(share); });
  };
  while (!order.empty() && !all_done()) {
    for (Sampler* sampler : order) {
      sampler->sample();
    }
    std::rotate(order.begin(), order.begin() + 1, order.end());
  }
}

inline const Sampler* find_baseline(const Case& subject, std::span<const Sampler> samplers) {
  for (const Sampler& sampler : samplers) {
    if (sampler.subject().name == subject.baseline) {
      return &sampler;
    }
  }
  return nullptr;
}

/// One repetition of a group: a result for each of its cases.
inline std::vector<Result> measure(const Group& group, int repetition, const RunOptions& options,
                                   const Clock& clock) {
  std::vector<Sampler> samplers;
  for (const Case& each : group) {
    samplers.emplace_back(each, options, clock).warm_up();
  }
  sample_in_rounds(samplers, clock);

  std::vector<Result> results;
  for (const Sampler& sampler : samplers) {
    const Case& subject = sampler.subject();
    results.push_back({subject.name, subject.baseline, repetition,
                       sampler.outcome(find_baseline(subject, samplers))});
  }
  return results;
}

/// Every repetition of every group that `options` select.
inline std::vector<Result> measure_all(const Registry& registry, const RunOptions& options,
                                       const Clock& clock,
                                       const std::function<void(const Result&)>& on_result = {}) {
  std::vector<Result> results;
  for (const Group& group : plan(registry, Filter{options.filter})) {
    for (int repetition = 0; repetition < (options.dry_run ? 1 : options.repetitions);
         ++repetition) {
      for (Result& result : measure(group, repetition, options, clock)) {
        if (on_result) {
          on_result(result);
        }
        results.push_back(std::move(result));
      }
    }
  }
  return results;
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
