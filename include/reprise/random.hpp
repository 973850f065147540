#pragma once

// Each device has one generator, shared by `uniform`, `normal` and executables that call them. Its
// seed is 0 until it is set. The generator is on the host, so these functions neither start a
// device nor wait for one. Inside a function that is being compiled, they throw `CaptureError`.

#include <reprise/detail/api/random.hpp>
#include <reprise/device.hpp>
#include <reprise/tags.hpp>

#include <cstdint>
#include <ostream>

namespace reprise::inline REPRISE_ABI {

/// The whole state of a generator. It is a plain value, which means the same on every device and in
/// every process.
struct RngState {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;  ///< How many random tensors have been drawn since the seed was set.

  bool operator==(const RngState&) const = default;
  /// Prints "RngState(seed 42, offset 3)".
  friend std::ostream& operator<<(std::ostream& out, RngState state) {
    return out << "RngState(seed " << state.seed << ", offset " << state.offset << ')';
  }
};

/// Restarts a device's random numbers from `seed`. Executables compiled earlier follow it too.
template <DeviceTag Tag = gpu<>>
void manual_seed(std::uint64_t seed, DeviceOrOrdinal<Tag> device = {}) {
  detail::set_next_draw<Tag>(device.index(), detail::Draw{seed, 0});
}

/// Gives every device of the tag's kind this seed. With no devices, it does nothing.
template <DeviceTag Tag = gpu<>>
void manual_seed_all(std::uint64_t seed) {
  for (int i = 0; i < device_count<Tag>(); ++i)
    detail::set_next_draw<Tag>(i, detail::Draw{seed, 0});
}

/// The seed that a device's generator was last given.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::uint64_t initial_seed(DeviceOrOrdinal<Tag> device = {}) {
  return detail::next_draw<Tag>(device.index()).seed;
}

/// The state of a device's generator. It counts all work that has been queued, whether or not it
/// has run.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] RngState get_rng_state(DeviceOrOrdinal<Tag> device = {}) {
  const detail::Draw next = detail::next_draw<Tag>(device.index());
  return {next.seed, next.offset};
}

/// Puts a device's generator in this state, so that the numbers that followed it come again, from
/// executables too. Work that is already queued keeps its numbers.
template <DeviceTag Tag = gpu<>>
void set_rng_state(RngState state, DeviceOrOrdinal<Tag> device = {}) {
  detail::set_next_draw<Tag>(device.index(), detail::Draw{state.seed, state.offset});
}

}  // namespace reprise::inline REPRISE_ABI
