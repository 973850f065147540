#pragma once

#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/seconds.hpp>

#include <chrono>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Adds up the wall and processor time between each `start` and its `stop`.
class Stopwatch {
 public:
  explicit Stopwatch(const Clock& clock) : clock_{&clock} {}

  // Reading processor time is a system call, so both readings stay outside the wall interval.
  void start() {
    cpu_ -= clock_->cpu();
    wall_ -= clock_->wall();
  }

  void stop() {
    wall_ += clock_->wall();
    cpu_ += clock_->cpu();
  }

  /// The totals have a meaning only while the watch is stopped.
  [[nodiscard]] Seconds wall() const { return wall_; }
  [[nodiscard]] Seconds cpu() const { return cpu_; }

 private:
  const Clock* clock_;
  std::chrono::nanoseconds wall_{};
  std::chrono::nanoseconds cpu_{};
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
