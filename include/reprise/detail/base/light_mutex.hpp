#pragma once

#include <reprise/detail/base/config.hpp>

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// A spin lock for the call path, where it is almost always free. Locking and unlocking take one
/// atomic read-modify-write in all; `std::mutex` takes two, plus two library calls. The price is
/// that waiters poll.
///
/// A thread that has waited long joins a queue, which nobody may then pass. Otherwise a holder that
/// blocks in the driver, and locks again at once, could keep the others out for seconds.
class LightMutex {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    if (has_queue() || held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait_and_lock();
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[nodiscard]] bool has_queue() const noexcept {
    return tickets_.load(std::memory_order_relaxed) != served_.load(std::memory_order_relaxed);
  }

  bool take() noexcept {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  }

  [[gnu::noinline]] void wait_and_lock() noexcept {
    constexpr unsigned patience = 100;
    // On a busy machine, one yield can last for milliseconds.
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::milliseconds(2);
    for (unsigned tries = 0; tries < patience && Clock::now() < deadline; ++tries) {
      if (!has_queue() && take()) return;
      sched_yield();
    }
    const std::uint32_t ticket = tickets_++;
    for (unsigned tries = 0; served_ != ticket || !take(); ++tries) {
      if (tries < patience) {
        sched_yield();
      } else {  // the holder is waiting for the driver
        usleep(50);
      }
    }
    ++served_;
  }

  std::atomic<bool> held_{false};
  std::atomic<std::uint32_t> tickets_{0};
  std::atomic<std::uint32_t> served_{0};
};

}  // namespace reprise::inline REPRISE_ABI::detail
