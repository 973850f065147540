#pragma once

// Threads that last for one job.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The processors that this thread may run on, which in a container are fewer than the machine's.
inline std::size_t usable_processors() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    return static_cast<std::size_t>(CPU_COUNT(&allowed));
  }
  return std::max(1U, std::thread::hardware_concurrency());
}

/// Where this thread's stack lies. It is empty if the system does not say.
inline Range own_stack() {
  pthread_attr_t attributes;
  if (::pthread_getattr_np(::pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  ::pthread_attr_getstack(&attributes, &lowest, &bytes);
  ::pthread_attr_destroy(&attributes);
  return {address_of(lowest), bytes};
}

/// Runs `work` on the calling thread, which is number 0, and on up to `threads - 1` others: as many
/// as the system grants. The first exception sets `failed`, and is thrown once all have ended.
inline void run_together(
    std::size_t threads,
    const std::function<void(std::size_t thread, const std::atomic<bool>& failed)>& work) {
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  const auto run = [&](std::size_t thread) {
    try {
      work(thread, failed);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::thread> others;
  others.reserve(threads);
  try {
    for (std::size_t i = 1; i < threads; ++i) others.emplace_back(run, i);
  } catch (const std::exception&) {
    // Those that started do all the work.
  }
  run(0);
  for (std::thread& other : others) other.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace reprise::inline REPRISE_ABI::detail
