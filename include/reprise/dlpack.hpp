#pragma once

// Tensors to and from other libraries, with no copy. Needs <dlpack/dlpack.h>, 0.6 or later, on the
// include path; `DLManagedTensorVersioned` came with 1.0.

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/strides.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <dlpack/dlpack.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>

namespace reprise {

/// One of DLPack's two structs that own a tensor.
template <class Managed>
concept ManagedDLPack = std::same_as<Managed, DLManagedTensor>
#ifdef DLPACK_MAJOR_VERSION
                        || std::same_as<Managed, DLManagedTensorVersioned>
#endif
    ;

namespace detail::dlpack {

template <Element T>
constexpr DLDataType type_of() {
  constexpr std::uint8_t boolean = 6;  // kDLBool, which 0.6 lacks
  using Plain = std::remove_const_t<T>;
  DLDataType type{kDLComplex, 8 * sizeof(T), 1};
  if (FloatElement<T>) type.code = std::same_as<Plain, bfloat16> ? kDLBfloat : kDLFloat;
  if (std::integral<T>) type.code = std::is_signed_v<T> ? kDLInt : kDLUInt;
  if (std::same_as<Plain, bool>) type.code = boolean;
  return type;
}

inline std::string describe(DLDataType type) {
  return text("(code ", +type.code, ", ", +type.bits, " bits, ", counted(type.lanes, "lane"), ')');
}

// The plain struct has no version, and cannot say that it is read-only.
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

}  // namespace detail::dlpack

/// Shares a tensor until the consumer calls the result's `deleter`, once, on any thread but a host
/// callback's.
///
/// `stream`, or the current one, is the consumer's: it is made to wait for earlier work on the
/// tensor, and the memory is not reused until its work is done. A consumer of host memory has no
/// stream, so for that, as on `cpu`, this call waits.
template <ManagedDLPack Managed = DLManagedTensor, Element T, DeviceTag Tag>
[[nodiscard]] Managed* to_dlpack(const Tensor<T, Tag>& tensor,
                                 const detail::OptionalStream<Tag>& stream = {}) {
  static_assert(!std::is_const_v<T> || !std::same_as<Managed, DLManagedTensor>,
                "reprise: only DLManagedTensorVersioned can say that a tensor is read-only");
  using Export = detail::dlpack::Export<Managed, Tensor<T, Tag>>;
  auto made = std::make_unique<Export>(Export{tensor});
  const Shape& shape = tensor.shape();
  std::int64_t stride = 1;
  for (std::size_t axis = shape.rank(); axis-- != 0; stride *= shape[axis]) {
    made->sizes[axis] = shape[axis];
    made->strides[axis] = stride;
  }

  auto& storage = detail::Inside::of(tensor).held();
  DLTensor& plain = made->managed.dl_tensor;
  // Not every consumer adds `byte_offset`, so a slice's is in the pointer.
  plain.data = const_cast<std::remove_const_t<T>*>(stream ? tensor.data(*stream) : tensor.data());
  plain.device = detail::dlpack::device_of<Tag>(storage);
  plain.ndim = static_cast<int>(shape.rank());
  plain.dtype = detail::dlpack::type_of<T>();
  plain.shape = made->sizes.data();
  plain.strides = made->strides.data();
  if (plain.device.device_type == kDLCPU || plain.device.device_type == kDLCUDAHost) storage.wait();

  Managed& managed = made->managed;
  detail::dlpack::stamp(managed, std::is_const_v<T>);
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  managed.manager_ctx = made.release();
  return &managed;
}

/// Takes over another library's tensor. Its deleter is called once the result's copies are gone
/// and their queued work has finished.
///
/// The producer must have made the current stream of the tensor's device wait for its work: give
/// it `current_stream().native_handle()`. Throws `ArgumentError`, and leaves `managed` to the
/// caller, unless it is dense and row-major, holds `T`, and is on a device of `Tag`.
template <Element T, DeviceTag Tag = gpu<>, ManagedDLPack Managed>
[[nodiscard]] Tensor<T, Tag> from_dlpack(Managed* managed) {
  namespace dlpack = detail::dlpack;
  if (managed == nullptr) throw ArgumentError("from_dlpack got a null pointer");
  dlpack::check_stamp(*managed, std::is_const_v<T>);
  const DLTensor& plain = managed->dl_tensor;
  constexpr DLDataType wanted = dlpack::type_of<T>();
  if (plain.dtype.code != wanted.code || plain.dtype.bits != wanted.bits ||
      plain.dtype.lanes != 1) {
    throw ArgumentError(detail::text("the DLPack tensor holds ", dlpack::describe(plain.dtype),
                                     ", but ", dtype_of<T>, " is ", dlpack::describe(wanted)));
  }
  const Shape shape = dlpack::shape_of(plain);
  const Device<Tag> device = dlpack::device_of<Tag>(plain.device);
  const detail::Address first =
      plain.data == nullptr ? 0 : detail::address_of(plain.data) + plain.byte_offset;

  const DeviceGuard<Tag> on(device);
  const auto owner = std::make_shared<dlpack::Import<Managed>>();
  auto tensor = Tensor<T, Tag>::borrow(reinterpret_cast<T*>(first), shape, owner);
  if (tensor.device() != device) {
    throw ArgumentError(detail::text("the DLPack tensor says that it is on ", device,
                                     ", but its memory is on ", tensor.device()));
  }
  owner->managed = managed;  // last, so that a refusal deletes nothing
  return tensor;
}

}  // namespace reprise
