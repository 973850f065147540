#pragma once

#include <reprise/detail/base/config.hpp>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace reprise::inline REPRISE_ABI::detail {

/// Holds back a stream's later work until it is opened or destroyed. A host that waits for that
/// work would wait for ever, so the gate also opens by itself after a time.
///
/// It is a host callback, which needs no nvcc and takes no multiprocessor.
class StreamGate {
 public:
  using Seconds = std::chrono::duration<double>;

  /// `stream.enqueue(function)` must queue a call on the host.
  StreamGate(const auto& stream, Seconds timeout) {
    const Seconds wait = std::min<Seconds>(timeout, std::chrono::hours{24});  // cannot overflow
    stream.enqueue([latch = latch_, wait] {
      std::unique_lock lock{latch->mutex};
      latch->timed_out = !latch->changed.wait_for(lock, wait, [&] { return latch->open; });
    });
  }
  StreamGate(const StreamGate&) = delete;
  StreamGate& operator=(const StreamGate&) = delete;
  ~StreamGate() { open(); }

  /// Opens the gate. Returns false if it had already timed out.
  bool open() noexcept {
    const std::scoped_lock lock{latch_->mutex};
    latch_->open = true;
    latch_->changed.notify_one();
    return !latch_->timed_out;
  }

 private:
  struct Latch {
    std::mutex mutex;
    std::condition_variable changed;
    bool open = false;
    bool timed_out = false;
  };

  std::shared_ptr<Latch> latch_ = std::make_shared<Latch>();
};

}  // namespace reprise::inline REPRISE_ABI::detail
