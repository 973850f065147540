#pragma once

#include <reprise/detail/device/write_lock.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Takes several locks as one. All sets lock in one order, so sets that overlap cannot deadlock.
class WriteLocks {
 public:
  WriteLocks() = default;

  /// `locks` may be in any order, and may hold duplicates.
  explicit WriteLocks(std::vector<WriteLock*> locks) : locks_(std::move(locks)) {
    std::ranges::sort(locks_);
    locks_.erase(std::ranges::unique(locks_).begin(), locks_.end());
  }

  /// Throws `CaptureError`, and holds nothing, if one of them is claimed.
  [[gnu::always_inline]] void lock() {
    bool claimed = false;
    for (WriteLock* each : locks_) {
      each->mutex.lock();
      claimed |= each->claims != 0;
    }
    if (claimed) [[unlikely]]
      refuse();
  }

  void unlock() noexcept {
    for (WriteLock* each : locks_) each->mutex.unlock();
  }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] void refuse() {
    unlock();
    throw CaptureError(
        "a compile or adopt in progress uses this executable's state or weights, and could undo a "
        "change made now; try again once it has returned");
  }

  std::vector<WriteLock*> locks_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
