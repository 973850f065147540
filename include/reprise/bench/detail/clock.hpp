#pragma once

#include <reprise/detail/base/config.hpp>

#include <chrono>
#include <ctime>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// The harness's only source of time, so that a test can supply its own.
class Clock {
 public:
  Clock() = default;
  Clock(const Clock&) = delete;
  Clock& operator=(const Clock&) = delete;
  virtual ~Clock() = default;

  /// Time since a fixed moment. It never goes back.
  [[nodiscard]] virtual std::chrono::nanoseconds wall() const = 0;

  /// Processor time that the calling thread has used.
  [[nodiscard]] virtual std::chrono::nanoseconds cpu() const = 0;
};

/// The machine's own clocks.
class SystemClock final : public Clock {
 public:
  [[nodiscard]] std::chrono::nanoseconds wall() const override {
    return std::chrono::steady_clock::now().time_since_epoch();
  }

  [[nodiscard]] std::chrono::nanoseconds cpu() const override {
    std::timespec used{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
  }
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
