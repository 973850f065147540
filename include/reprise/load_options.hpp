#pragma once

#include <reprise/device.hpp>

#include <optional>

namespace reprise::inline REPRISE_ABI {

/// The options of `Executable::load` and `Bundle::load`.
template <DeviceTag Tag = gpu<>>
struct LoadOptions {
  /// The device to load on, or its ordinal. The default is the tag's device, else the current one.
  std::optional<Device<Tag>> device{};

  /// Replays each function's sample, and puts the state back, so that a file which cannot give
  /// right answers here fails to load. A file of release 0.1 is not replayed.
  bool verify = true;

  /// Loads on a GPU with fewer multiprocessors than the one that saved the file. A kernel that
  /// needs all its blocks to be resident at once would hang there.
  bool fewer_multiprocessors = false;

  /// Patches the kernels of an optimized file so that they launch early. Without that, the file
  /// gives the same results, with its kernels exactly as they were compiled.
  bool early_launch = true;
};

}  // namespace reprise::inline REPRISE_ABI
