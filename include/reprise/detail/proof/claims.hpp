#pragma once

#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/device/write_lock.hpp>
#include <reprise/error.hpp>

#include <mutex>
#include <thread>
#include <unordered_map>

namespace reprise::inline REPRISE_ABI::detail {

/// Keeps others from changing memory whose contents will be put back, while this lives.
template <Backend B>
class Claims {
 public:
  /// With `locked`, the caller holds the mutex of each storage for as long as this lives.
  explicit Claims(bool locked = false) : locked_(locked) {}
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;

  ~Claims() {
    for (const auto& [target, storage] : held_) {
      const auto lock = lock_unless_held(*target);
      target->exclusive = false;
      if (--target->claims == 0) target->may_be_written = false;
    }
  }

  /// Work that was under way is queued when this returns. Throws `CaptureError` if another has a
  /// claim, unless neither is `exclusive`.
  void add(const StorageRef<B>& storage, bool exclusive) {
    WriteLock& target = storage->write_lock();
    {
      const auto lock = lock_unless_held(target);
      const bool others = target.claims > held_.count(&target);
      if (others && (exclusive || target.exclusive)) {
        throw CaptureError(
            "another compile or adopt in progress uses the same state, so each would disturb the "
            "other's trial runs; do one after the other");
      }
      if (exclusive) target.exclusive = true;
      if (!held_.try_emplace(&target, storage).second) return;
      ++target.claims;
    }
    while (target.writers != 0) std::this_thread::yield();
  }

  /// Throws `CaptureError` unless a change to this storage can only be a trial run's.
  void require_own_change(const StorageRef<B>& storage) {
    if (!held_.contains(&storage->write_lock())) return;
    add(storage, true);
    if (!storage->write_lock().may_be_written) return;
    throw CaptureError(
        "a tensor that the function uses has changed, and other code took a pointer to write to it "
        "meanwhile; the change was kept, so try again while nothing else writes to it");
  }

 private:
  std::unique_lock<LightMutex> lock_unless_held(WriteLock& target) const {
    return locked_ ? std::unique_lock<LightMutex>() : std::unique_lock(target.mutex);
  }

  bool locked_;
  std::unordered_map<WriteLock*, StorageRef<B>> held_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
