#pragma once

#include <reprise/detail/base/config.hpp>

#include <concepts>

namespace reprise::inline REPRISE_ABI {

/// The ordinal of a tag that leaves the choice of device to run time.
inline constexpr int any_ordinal = -1;

/// The host as a device: streams are worker threads. It runs code with no GPU and no toolkit.
struct cpu {  // NOLINT(readability-identifier-naming): tags are lower case
  static constexpr int ordinal = any_ordinal;
};

/// A CUDA device. `gpu<0>` fixes the ordinal in the type; `gpu<>` holds it at run time.
template <int Ordinal = any_ordinal>
  requires(Ordinal >= any_ordinal)
struct gpu {  // NOLINT(readability-identifier-naming): tags are lower case
  static constexpr int ordinal = Ordinal;
};

/// `gpu<N>` or `gpu<>`.
template <class Tag>
concept GpuTag = std::same_as<Tag, gpu<Tag::ordinal>>;

/// `cpu`, `gpu<N>` or `gpu<>`.
template <class Tag>
concept DeviceTag = std::same_as<Tag, cpu> || GpuTag<Tag>;

}  // namespace reprise::inline REPRISE_ABI
