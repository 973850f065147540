#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/error.hpp>

#include <pthread.h>

#include <atomic>

namespace reprise::detail {

/// Detects `fork`. A child has neither its parent's threads nor a usable CUDA context, so in a
/// child reprise's calls throw and its destructors release nothing.
class REPRISE_DETAIL_VISIBLE Process {
 public:
  /// Called when a back end starts.
  static void watch_for_fork() {
    [[maybe_unused]] static const int once =
        pthread_atfork(nullptr, nullptr, [] { flag().store(true, std::memory_order_relaxed); });
  }

  static bool forked() noexcept { return flag().load(std::memory_order_relaxed); }

  static void require_not_forked() {
    if (forked()) refuse();
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void refuse() {
    throw Error(
        "this process was made by fork after a device was initialised, and cannot use it; "
        "fork before the first use, or start the child with exec");
  }

  static std::atomic<bool>& flag() noexcept {
    static constinit std::atomic<bool> value{false};
    return value;
  }
};

}  // namespace reprise::detail
