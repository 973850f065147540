#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

namespace reprise::detail {

/// A lock for two groups: any number of one group may hold it together, but never both groups.
/// `go_first` has priority: even while it waits, it blocks every new `go_second`. So it may nest.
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

  Guard go_first() {
    std::unique_lock lock(mutex_);
    ++first_;
    changed_.wait(lock, [&] { return second_ == 0; });
    return {*this, first_};
  }

  Guard go_second() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return first_ == 0; });
    ++second_;
    return {*this, second_};
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t first_ = 0;
  std::size_t second_ = 0;
};

}  // namespace reprise::detail
