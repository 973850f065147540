#pragma once

#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/device/context_of.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/error.hpp>
#include <reprise/tags.hpp>

namespace reprise::inline REPRISE_ABI::detail {

// A function that is being compiled draws from its scope, and not from the device's generator.

template <DeviceTag Tag>
Draw next_draw(int device) {
  if (Scope<BackendOf<Tag>>::current() != nullptr) {
    throw CaptureError(
        "the function reads the seed or the generator's state, which its executable would freeze; "
        "read it before calling");
  }
  return ContextOf<Tag>::generator(device).next();
}

template <DeviceTag Tag>
void set_next_draw(int device, Draw next) {
  if (Scope<BackendOf<Tag>>::current() != nullptr) {
    throw CaptureError(
        "the function sets the seed or the generator's state, which its executable would not do; "
        "set it before calling");
  }
  ContextOf<Tag>::generator(device).set_next(next);
}

}  // namespace reprise::inline REPRISE_ABI::detail
