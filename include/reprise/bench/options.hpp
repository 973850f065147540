#pragma once

#include <reprise/bench/seconds.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace reprise::inline REPRISE_ABI::bench {

/// What to run, and for how long. Times are wall time for one benchmark, its set-up included;
/// benchmarks that are sampled together share the sum of their times.
struct RunOptions {
  /// A regular expression that a name must contain, or, after a leading '-', must not.
  /// Empty or "all" selects everything.
  std::string filter;

  /// How many times to measure each benchmark, from warm-up on.
  int repetitions = 1;

  /// How long to run before any sample counts.
  Seconds warm_up_time{0.05};

  /// The length that a sample's iteration count is chosen to reach.
  Seconds sample_time{0.003};

  /// The least time to sample for, however steady the times are.
  Seconds min_time{0.4};

  /// The most time to sample for, however noisy they are. It is four times `min_time` unless set.
  std::optional<Seconds> max_time;

  /// Between those limits, stop once the median's standard error is this fraction of it.
  double max_uncertainty = 0.005;

  /// To time the device alone, a gate blocks the stream until the host has queued the loop's work.
  /// The gate opens by itself after this long.
  Seconds gate_timeout{0.25};

  /// Takes one sample of this many iterations, in place of sampling for a time. A benchmark's own
  /// count of iterations wins.
  std::optional<std::int64_t> iterations{};

  /// Measures one iteration of each benchmark, once and with no warm-up, to see that all run.
  bool dry_run = false;
};

}  // namespace reprise::inline REPRISE_ABI::bench
