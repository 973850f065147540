#pragma once

#include <reprise/detail/base/config.hpp>

#include <compare>
#include <cstddef>
#include <ostream>
#include <string>

namespace reprise::inline REPRISE_ABI {

/// A version number such as 13.0. Versions compare by major, then minor.
struct Version {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Version&) const = default;
  friend std::ostream& operator<<(std::ostream& out, Version version) {
    return out << version.major << '.' << version.minor;
  }
};

/// A GPU's compute capability, such as 9.0. It is 0.0 for `cpu`.
struct Capability {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Capability&) const = default;
  friend std::ostream& operator<<(std::ostream& out, Capability capability) {
    return out << Version{capability.major, capability.minor};
  }
};

/// The facts about a device that never change. Those that `cpu` lacks are 0 there.
struct DeviceProperties {
  std::string name;
  Capability capability{};
  std::size_t total_memory = 0;
  int multiprocessor_count = 0;
  int max_threads_per_block = 0;
  int max_threads_per_multiprocessor = 0;
  int warp_size = 0;
  /// The most shared memory that a block can have once its kernel opts in.
  std::size_t max_shared_memory_per_block = 0;
  std::size_t l2_cache_size = 0;
  /// Whether the device shares the host's memory.
  bool integrated = false;
};

}  // namespace reprise::inline REPRISE_ABI
