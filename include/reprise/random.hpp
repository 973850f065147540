#pragma once

// Each device has one generator, shared by `uniform`, `normal` and executables that call them. Its
// seed is 0 until it is set.

#include <reprise/detail/api/random.hpp>
#include <reprise/device.hpp>
#include <reprise/tags.hpp>

#include <cstdint>

namespace reprise {

/// Restarts a device's random numbers from `seed`. Executables compiled earlier follow it too.
/// Throws `CaptureError` inside a function that is being compiled.
template <DeviceTag Tag = gpu<>>
void manual_seed(std::uint64_t seed, DeviceOrOrdinal<Tag> device = {}) {
  detail::seed<Tag>(device.index(), seed);
}

/// Gives every device of the tag's kind this seed. With no devices, it does nothing.
template <DeviceTag Tag = gpu<>>
void manual_seed_all(std::uint64_t seed) {
  for (int i = 0; i < device_count<Tag>(); ++i) detail::seed<Tag>(i, seed);
}

}  // namespace reprise
