#pragma once

#include <reprise/detail/device/context_of.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/error.hpp>
#include <reprise/tags.hpp>

#include <cstdint>

namespace reprise::detail {

template <DeviceTag Tag>
void seed(int device, std::uint64_t value) {
  if (Scope<BackendOf<Tag>>::current() != nullptr) {
    throw CaptureError(
        "the function sets the seed, which its executable would not do; seed before calling");
  }
  ContextOf<Tag>::generator(device).seed(value);
}

}  // namespace reprise::detail
