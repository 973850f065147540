#pragma once

// Between reprise's descriptions of a tensor and DLPack's.

#include <reprise/detail/base/strides.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/tensor.hpp>

#include <dlpack/dlpack.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail::dlpack {

template <Element T>
constexpr DLDataType type_of() {
  using Plain = std::remove_const_t<T>;
  // Older headers lack these codes: kDLBool came with 0.8, and the small floats with 1.1.
  if (std::same_as<Plain, bool>) return {6, 8, 1};
  if (std::same_as<Plain, float8_e4m3fn>) return {10, 8, 1};
  if (std::same_as<Plain, float8_e5m2>) return {12, 8, 1};
  if (std::same_as<Plain, float8_e8m0fnu>) return {14, 8, 1};
  if (std::same_as<Plain, float4_e2m1fn_x2>) return {17, 4, 2};
  DLDataType type{kDLComplex, 8 * sizeof(T), 1};
  if (FloatElement<T>) type.code = std::same_as<Plain, bfloat16> ? kDLBfloat : kDLFloat;
  if (std::integral<T>) type.code = std::is_signed_v<T> ? kDLInt : kDLUInt;
  return type;
}

inline std::string describe(DLDataType type) {
  return text("(code ", +type.code, ", ", +type.bits, " bits, ", counted(type.lanes, "lane"), ')');
}

// `DLManagedTensor` has no version and no read-only flag, so these overloads do nothing.
inline void stamp(DLManagedTensor& /*managed*/, bool /*read_only*/) {}
inline void check_stamp(const DLManagedTensor& /*managed*/, bool /*read_only*/) {}

#ifdef DLPACK_MAJOR_VERSION
inline void stamp(DLManagedTensorVersioned& managed, bool read_only) {
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.flags = read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
}

inline void check_stamp(const DLManagedTensorVersioned& managed, bool read_only) {
  if (managed.version.major != DLPACK_MAJOR_VERSION) {
    throw ArgumentError(text("the DLPack tensor has major version ", managed.version.major,
                             ", but this program was built for ", DLPACK_MAJOR_VERSION));
  }
  if ((managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 && !read_only) {
    throw ArgumentError("the DLPack tensor is read-only; ask for const elements");
  }
}
#endif

inline Shape shape_of(const DLTensor& tensor) {
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    throw ArgumentError(text("the DLPack tensor of rank ", tensor.ndim, " has no shape"));
  }
  const Shape shape(std::span(tensor.shape, static_cast<std::size_t>(tensor.ndim)));
  if (tensor.strides != nullptr) {
    require_row_major("a DLPack tensor", shape, [&](auto axis) { return tensor.strides[axis]; });
  }
  return shape;
}

/// Host memory belongs to no device, and goes to the tag's default one.
template <DeviceTag Tag>
Device<Tag> device_of(DLDevice device) {
  const DLDeviceType type = device.device_type;
  if (GpuTag<Tag> && type == kDLCUDA) return device.device_id;
  if (type == kDLCUDAHost || type == (GpuTag<Tag> ? kDLCUDAManaged : kDLCPU)) return {};
  throw ArgumentError(text("the DLPack tensor has device type ", static_cast<int>(type), ", which ",
                           BackendOf<Tag>::name, " cannot reach; use the other tag, or copy it"));
}

template <DeviceTag Tag>
DLDevice device_of(const Storage<BackendOf<Tag>>& storage) {
  if (!GpuTag<Tag>) return {kDLCPU, 0};
  if (storage.kind() == MemoryKind::pinned) return {kDLCUDAHost, 0};
  if (storage.kind() == MemoryKind::managed) return {kDLCUDAManaged, 0};
  return {kDLCUDA, storage.device()};
}

template <class Managed, class Held>
struct Export {
  Held tensor;
  std::array<std::int64_t, Shape::max_rank> sizes{};
  std::array<std::int64_t, Shape::max_rank> strides{};
  Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): filled in at once
};

template <class Managed>
struct Import {
  Import() = default;
  Import(const Import&) = delete;
  Import& operator=(const Import&) = delete;
  ~Import() {
    if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
  }

  Managed* managed = nullptr;
};

}  // namespace reprise::inline REPRISE_ABI::detail::dlpack
