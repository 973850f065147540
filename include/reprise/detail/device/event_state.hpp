#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/stream_state.hpp>

#include <atomic>

namespace reprise::detail {

/// What the copies of an `Event` share.
template <Backend B>
struct EventState {
  EventState(typename B::Event native, int ordinal, bool imported)
      : handle(native), device(ordinal), recorded(imported) {}

  UniqueEvent<B> handle;
  int device;
  std::atomic<bool> recorded;
};

}  // namespace reprise::detail
