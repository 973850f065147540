#pragma once

#include <reprise/device.hpp>
#include <reprise/tags.hpp>

namespace reprise::inline REPRISE_ABI::detail {

template <DeviceTag Tag>
auto& allocator_of(Device<Tag> device) {
  return ContextOf<Tag>::of(device.index()).allocator();
}

/// The allocator's statistics. For a device that has not started they are zeros, and it is not
/// started.
template <DeviceTag Tag>
MemoryStats stats_of(Device<Tag> device) {
  return is_initialized<Tag>(device) ? allocator_of(device).stats() : MemoryStats{};
}

}  // namespace reprise::inline REPRISE_ABI::detail
