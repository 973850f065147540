#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/stream_state.hpp>

#include <atomic>

namespace reprise::inline REPRISE_ABI::detail {

/// What the copies of an `Event` share.
template <Backend B>
struct EventState {
  EventState(typename B::Event native, int ordinal, bool imported)
      : handle(native), device(ordinal), recorded(imported) {}

  /// Call this before asking about the event, or waiting for it.
  void require_current() const {
    if (belongs_to_function.load(std::memory_order_relaxed) && Scope<B>::current() == nullptr)
        [[unlikely]] {
      throw CaptureError(
          "the event was last recorded inside a function that was being compiled, and calls of its "
          "executable do not record it; record it after the call");
    }
  }

  UniqueEvent<B> handle;
  int device;
  std::atomic<bool> recorded;
  /// A function recorded it last, while it was being compiled. Calls of the executable do not.
  std::atomic<bool> belongs_to_function{false};
};

}  // namespace reprise::inline REPRISE_ABI::detail
