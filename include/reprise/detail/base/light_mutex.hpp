#pragma once

#include <sched.h>
#include <unistd.h>

#include <atomic>

namespace reprise::detail {

/// A spin lock for the call path, where it is almost always free. Locking and unlocking take one
/// atomic read-modify-write in all; `std::mutex` takes two, plus two library calls. The price is
/// that waiters poll.
class LightMutex {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait_and_lock();
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait_and_lock() noexcept {
    constexpr unsigned patience = 100;
    for (unsigned tries = 0;
         held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);
         ++tries) {
      if (tries < patience) {
        sched_yield();
      } else {  // the holder is waiting for the driver
        usleep(50);
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace reprise::detail
