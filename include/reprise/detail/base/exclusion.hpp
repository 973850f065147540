#pragma once

#include <reprise/detail/base/config.hpp>

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace reprise::inline REPRISE_ABI::detail {

/// A lock for two groups: any number of one group may hold it together, but never both groups.
/// `lock_urgent` has priority: even while it waits, it blocks every new `lock_normal`. So it may
/// nest.
class Exclusion {
 public:
  class [[nodiscard]] Guard {
   public:
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() {
      const std::scoped_lock lock(owner_.mutex_);
      if (--count_ == 0) owner_.changed_.notify_all();
    }

   private:
    friend Exclusion;
    Guard(Exclusion& owner, std::size_t& count) : owner_(owner), count_(count) {}

    Exclusion& owner_;
    std::size_t& count_;
  };

  Guard lock_urgent() {
    std::unique_lock lock(mutex_);
    ++urgent_;
    changed_.wait(lock, [&] { return normal_ == 0; });
    return {*this, urgent_};
  }

  Guard lock_normal() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return urgent_ == 0; });
    ++normal_;
    return {*this, normal_};
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t urgent_ = 0;
  std::size_t normal_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
