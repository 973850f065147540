#pragma once

#include <reprise/detail/base/light_mutex.hpp>
#include <reprise/error.hpp>

#include <atomic>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// Decides who may change some memory that executables share.
///
/// A call holds the mutex from when it orders its stream until it has launched. `compile` and
/// `adopt` need the memory for far longer, and run the user's code meanwhile. So they register a
/// claim instead, and other writers throw while it stands.
struct WriteLock {
  /// For a writer that has found a claim. Where the claimants only mean to read, work that may be a
  /// mere read too is let through, and noted.
  [[gnu::cold, gnu::noinline]] void write_while_claimed(bool definite) {
    if (definite || exclusive) {
      throw CaptureError(
          "a compile, adopt, save or verify in progress uses this tensor, and could undo a change "
          "made now; try again once it has returned");
    }
    may_be_written = true;
  }

  LightMutex mutex;
  // These two change only under the mutex.
  std::atomic<bool> exclusive{false};  ///< There is one claim, and its owner writes to the memory.
  std::atomic<std::uint32_t> claims{0};
  std::atomic<std::uint32_t> writers{0};  ///< See `PendingWrite`.
  std::atomic<bool> may_be_written{false};
};

/// Lives from before a writer looks for claims until it has queued its work. A new claim waits for
/// that, or the write could land after the backup, and be undone.
class PendingWrite {
 public:
  PendingWrite() = default;
  explicit PendingWrite(WriteLock* lock) { begin(lock); }
  PendingWrite(const PendingWrite&) = delete;
  PendingWrite& operator=(const PendingWrite&) = delete;

  ~PendingWrite() {
    if (lock_ != nullptr) --lock_->writers;
  }

  void begin(WriteLock* lock) noexcept {
    lock_ = lock;
    if (lock != nullptr) ++lock->writers;
  }

 private:
  WriteLock* lock_ = nullptr;
};

}  // namespace reprise::inline REPRISE_ABI::detail
