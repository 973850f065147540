#pragma once

// Making streams, and ordering them.

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/exclusion.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/stream_state.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class REPRISE_DETAIL_VISIBLE StreamRegistry {
 public:
  using State = StreamState<B>;
  using Ptr = typename State::Ptr;

  static Ptr create(int device, int priority) {
    const auto handle = B::create_stream(device, priority);
    const StreamInfo info = B::describe(handle);
    const std::scoped_lock lock(all().mutex);
    return remember(std::make_shared<State>(handle, info, true));
  }

  /// Borrowing a stream twice, or one of ours, gives the same stream.
  static Ptr borrow(typename B::Stream handle) {
    handle = B::same_on_all_threads(handle);
    if (B::is_capturing(handle)) return borrow_in_capture(handle);
    const StreamInfo info = B::describe(handle);
    const std::scoped_lock lock(all().mutex);
    if (const Ptr known = all().by_id[info.id].lock()) return known->lease();
    return remember(std::make_shared<State>(handle, info, false));
  }

  /// Synchronising a device breaks every capture on it. So reprise's captures hold this guard, and
  /// `synchronize_device` waits until they release it.
  static Exclusion::Guard hold_off_synchronizing() { return all().captures.lock_urgent(); }

  /// While it lives, reprise captures nothing. Hold it over a call that waits for the whole device.
  static Exclusion::Guard hold_off_captures() { return all().captures.lock_normal(); }

  static void synchronize_device(int device) {
    Scope<B>::forbid_waiting();
    std::vector<std::pair<Ptr, std::uint64_t>> retired;
    {
      const std::scoped_lock lock(all().mutex);
      for (const auto& [id, weak] : all().by_id) {
        const Ptr stream = weak.lock();
        if (!stream || stream->device() != device) continue;
        if (const std::uint64_t when = stream->retirement()) retired.emplace_back(stream, when);
      }
    }
    const auto no_captures = hold_off_captures();
    B::synchronize_device(device);
    for (const auto& [stream, when] : retired) stream->note_drained(when);
  }

  /// Makes the host wait for the work queued on `stream`, whether or not it has retired.
  static void drain(State& stream) {
    if (const auto usable = stream.lock_handle()) return B::synchronize(stream.handle());
    if (!stream.drained()) synchronize_device(stream.device());
  }

  /// Makes what `later` does from now on follow what `earlier` has queued.
  static void order(State& earlier, State& later) {
    if (&earlier == &later) return;
    const bool into_capture = B::is_capturing(later.handle());
    if (const auto usable = earlier.lock_handle()) {
      if (into_capture == B::is_capturing(earlier.handle())) return earlier.precede(later);
      // Waiting would pull the stream into the capture, which may be another thread's.
      if (!into_capture) {
        throw CaptureError(
            "a tensor was last used on a stream that is being captured, and this stream is not "
            "in the capture; join it with wait_stream, or wait until the capture ends");
      }
      // A graph cannot wait for work outside it, so the host does.
      const typename B::RelaxedCaptureMode relaxed;
      return B::synchronize(earlier.handle());
    }
    if (earlier.drained()) return;
    if (into_capture) {
      throw CaptureError(
          "a capture used a tensor whose last stream was borrowed and has been dropped; "
          "synchronize the device before capturing");
    }
    synchronize_device(earlier.device());
  }

 private:
  struct All {
    std::mutex mutex;
    std::map<std::uint64_t, std::weak_ptr<State>> by_id;
    std::size_t prune_at = 0;
    Exclusion captures;
  };

  static All& all() {
    static auto* const shared = new All;  // never destroyed: global streams outlive statics
    return *shared;
  }

  /// CUDA ends a capture whose stream is asked for its id or device. It also reuses the handles of
  /// destroyed streams, so a handle is compared only while its stream is alive.
  static Ptr borrow_in_capture(typename B::Stream handle) {
    const std::scoped_lock lock(all().mutex);
    for (const auto& [id, weak] : all().by_id) {
      const Ptr known = weak.lock();
      if (known && known->handle() == handle && known->lock_handle()) return known->lease();
    }
    throw CaptureError(
        "a stream cannot be borrowed while it is being captured; borrow it before the capture "
        "begins, and keep the result");
  }

  static Ptr remember(const Ptr& stream) {
    auto& by_id = all().by_id;
    by_id[stream->id()] = stream;
    if (by_id.size() > all().prune_at) {
      std::erase_if(by_id, [](const auto& entry) { return entry.second.expired(); });
      all().prune_at = 2 * by_id.size();
    }
    return stream->lease();
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
