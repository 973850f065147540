#pragma once

#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/device/write_lock.hpp>
#include <reprise/error.hpp>

#include <mutex>
#include <unordered_map>

namespace reprise::detail {

/// Keeps executables from changing memory whose contents will be put back, while this lives.
template <Backend B>
class Claims {
 public:
  Claims() = default;
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;

  ~Claims() {
    for (const auto& [target, storage] : held_) {
      const std::scoped_lock lock(target->mutex);
      target->exclusive = false;
      --target->claims;
    }
  }

  /// Calls that were under way are queued when this returns. Throws `CaptureError` if another has
  /// a claim, unless neither is `exclusive`.
  void add(const StorageRef<B>& storage, bool exclusive) {
    WriteLock& target = storage->write_lock();
    const std::scoped_lock lock(target.mutex);
    const bool others = target.claims > held_.count(&target);
    if (others && (exclusive || target.exclusive)) {
      throw CaptureError(
          "another compile or adopt in progress uses the same state, so each would disturb the "
          "other's trial runs; do one after the other");
    }
    if (held_.try_emplace(&target, storage).second) ++target.claims;
    target.exclusive |= exclusive;
  }

 private:
  std::unordered_map<WriteLock*, StorageRef<B>> held_;
};

}  // namespace reprise::detail
