#pragma once

#include <reprise/detail/device/turn.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Locks several turns as one. All sets lock in one order, so sets that overlap cannot deadlock.
class Turns {
 public:
  Turns() = default;

  /// In any order, and with repeats.
  explicit Turns(std::vector<Turn*> turns) : turns_(std::move(turns)) {
    std::ranges::sort(turns_);
    turns_.erase(std::ranges::unique(turns_).begin(), turns_.end());
  }

  /// Throws `CaptureError`, and holds nothing, if one of them is claimed.
  [[gnu::always_inline]] void lock() {
    bool claimed = false;
    for (Turn* turn : turns_) {
      turn->mutex.lock();
      claimed |= turn->claims != 0;
    }
    if (claimed) [[unlikely]]
      refuse();
  }

  void unlock() noexcept {
    for (Turn* turn : turns_) turn->mutex.unlock();
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] void refuse() {
    unlock();
    throw CaptureError(
        "a compile or adopt in progress uses this executable's state or weights, and could undo a "
        "change made now; try again once it has returned");
  }

  std::vector<Turn*> turns_;
};

}  // namespace reprise::detail
