#pragma once

#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/device/turn.hpp>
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
    for (const auto& [turn, storage] : held_) {
      const std::scoped_lock lock(turn->mutex);
      turn->exclusive = false;
      --turn->claims;
    }
  }

  /// Calls that were under way are queued when this returns. Throws `CaptureError` if another has
  /// a claim, unless neither is `exclusive`.
  void add(const StorageRef<B>& storage, bool exclusive) {
    Turn& turn = storage->turn();
    const std::scoped_lock lock(turn.mutex);
    const bool others = turn.claims > held_.count(&turn);
    if (others && (exclusive || turn.exclusive)) {
      throw CaptureError(
          "another compile or adopt in progress uses the same state, so each would disturb the "
          "other's trial runs; do one after the other");
    }
    if (held_.try_emplace(&turn, storage).second) ++turn.claims;
    turn.exclusive |= exclusive;
  }

 private:
  std::unordered_map<Turn*, StorageRef<B>> held_;
};

}  // namespace reprise::detail
