#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/error.hpp>

#include <pthread.h>

#include <atomic>

namespace reprise::inline REPRISE_ABI::detail {

/// Detects `fork`. A child has neither its parent's threads nor a usable CUDA context, so in a
/// child reprise's calls throw and its destructors release nothing.
class REPRISE_DETAIL_VISIBLE Process {
 public:
  /// Called when a back end starts.
  static void watch_for_fork() {
    started().store(Started::device, std::memory_order_relaxed);
    install_handler();
  }

  /// Called once GPUs have been counted, which starts the driver but no device.
  static void watch_for_fork_after_counting() {
    Started expected = Started::nothing;
    started().compare_exchange_strong(expected, Started::driver, std::memory_order_relaxed);
    install_handler();
  }

  static bool forked() noexcept {
    return inherited().load(std::memory_order_relaxed) != Started::nothing;
  }

  static void require_not_forked() {
    if (forked()) refuse();
  }

 private:
  enum class Started : unsigned char { nothing, driver, device };

  /// The cause is noted at the first fork, because a child's own calls may go on to start more.
  static void install_handler() {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] {
      if (!forked()) inherited().store(started().load());
    });
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void refuse() {
    if (inherited().load(std::memory_order_relaxed) == Started::driver) {
      throw Error(
          "this process was made by fork after the GPUs were counted, which starts the CUDA "
          "driver, and cannot use a device; fork before device_count or is_available, or start "
          "the child with exec");
    }
    throw Error(
        "this process was made by fork after a device was initialised, and cannot use it; "
        "fork before the first use, or start the child with exec");
  }

  /// What this process has started.
  static std::atomic<Started>& started() noexcept {
    static constinit std::atomic<Started> value{Started::nothing};
    return value;
  }

  /// What the parent had started when it forked.
  static std::atomic<Started>& inherited() noexcept {
    static constinit std::atomic<Started> value{Started::nothing};
    return value;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
