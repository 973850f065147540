#pragma once

// A device's memory, and the caching allocator behind tensors. Figures are in bytes, for one
// device. The allocator's leave out pinned and borrowed memory.

#include <reprise/detail/api/memory.hpp>
#include <reprise/device.hpp>
#include <reprise/tags.hpp>

#include <cstddef>
#include <optional>

namespace reprise::inline REPRISE_ABI {

/// What `mem_get_info` returns.
struct MemoryInfo {
  std::size_t free = 0;   ///< What no process has taken. The allocator's cache counts as taken.
  std::size_t total = 0;  ///< As in `DeviceProperties::total_memory`.
};

/// The free and total memory of a device, or of the host for `cpu`. It starts the device.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] MemoryInfo mem_get_info(DeviceOrOrdinal<Tag> device = {}) {
  using B = detail::BackendOf<Tag>;
  [[maybe_unused]] const typename B::RelaxedCaptureMode relaxed;
  init<Tag>(device);
  return {B::free_memory(device.index()), device.properties().total_memory};
}

/// The bytes that live tensors and executables hold, with each block rounded up to 512.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::size_t memory_allocated(DeviceOrOrdinal<Tag> device = {}) {
  return detail::stats_of(device).allocated.now;
}

/// The bytes that the allocator has taken from the device, whether in use or cached.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::size_t memory_reserved(DeviceOrOrdinal<Tag> device = {}) {
  return detail::stats_of(device).reserved.now;
}

/// The most that `memory_allocated` has been since the last reset.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::size_t max_memory_allocated(DeviceOrOrdinal<Tag> device = {}) {
  return detail::stats_of(device).allocated.peak;
}

/// The most that `memory_reserved` has been since the last reset.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] std::size_t max_memory_reserved(DeviceOrOrdinal<Tag> device = {}) {
  return detail::stats_of(device).reserved.peak;
}

/// Lowers `max_memory_allocated` to the present value.
template <DeviceTag Tag = gpu<>>
void reset_max_memory_allocated(DeviceOrOrdinal<Tag> device = {}) {
  detail::allocator_of(device).reset_peak(&detail::MemoryStats::allocated);
}

/// Lowers `max_memory_reserved` to the present value.
template <DeviceTag Tag = gpu<>>
void reset_max_memory_reserved(DeviceOrOrdinal<Tag> device = {}) {
  detail::allocator_of(device).reset_peak(&detail::MemoryStats::reserved);
}

/// Waits for the device, then frees every cached segment that holds no live tensor.
template <DeviceTag Tag = gpu<>>
void empty_cache(DeviceOrOrdinal<Tag> device = {}) {
  if (is_initialized<Tag>(device)) detail::allocator_of(device).release_cache();
}

/// Makes an allocation throw `OutOfMemory` rather than raise `memory_reserved` past `bytes`. What
/// is already reserved stays usable. `std::nullopt` lifts the limit.
template <DeviceTag Tag = gpu<>>
void set_memory_limit(std::optional<std::size_t> bytes, DeviceOrOrdinal<Tag> device = {}) {
  auto& allocator = detail::allocator_of(device);
  allocator.set_limit(bytes.value_or(allocator.no_limit));
}

}  // namespace reprise::inline REPRISE_ABI
