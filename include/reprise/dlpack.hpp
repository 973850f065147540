#pragma once

// Tensors to and from other libraries, with no copy. Needs <dlpack/dlpack.h>, 0.6 or later, on the
// include path; `DLManagedTensorVersioned` came with 1.0.

#include <reprise/detail/api/dlpack.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <dlpack/dlpack.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

namespace reprise::inline REPRISE_ABI {

/// One of DLPack's two structs that own a tensor.
template <class Managed>
concept ManagedDLPack = std::same_as<Managed, DLManagedTensor>
#ifdef DLPACK_MAJOR_VERSION
                        || std::same_as<Managed, DLManagedTensorVersioned>
#endif
    ;

/// Exports a tensor with no copy. Its storage stays alive until the consumer calls the result's
/// `deleter`, once, on any thread but a host callback's.
///
/// `stream`, or the current one, is the consumer's: it is made to wait for earlier work on the
/// tensor, and the memory is not reused until its work is done. A consumer of host memory has no
/// stream, so for that, as on `cpu`, this call waits.
template <ManagedDLPack Managed = DLManagedTensor, Element T, DeviceTag Tag>
[[nodiscard]] Managed* to_dlpack(const Tensor<T, Tag>& tensor,
                                 const OptionalStream<Tag>& stream = {}) {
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
/// The producer must have made the current stream of the tensor's device wait for its work: give it
/// `current_stream().native_handle()`. Throws `ArgumentError`, and leaves `managed` to the caller,
/// unless the tensor is dense and row-major, holds `T`, and is on a device of `Tag`.
template <Element T, DeviceTag Tag = gpu<>, ManagedDLPack Managed>
[[nodiscard]] Tensor<T, Tag> from_dlpack(Managed* managed) {
  namespace dlpack = detail::dlpack;
  if (managed == nullptr) throw ArgumentError("from_dlpack got a null pointer");
  dlpack::check_stamp(*managed, std::is_const_v<T>);
  const DLTensor& plain = managed->dl_tensor;
  constexpr DLDataType wanted = dlpack::type_of<T>();
  if (plain.dtype.code != wanted.code || plain.dtype.bits != wanted.bits ||
      plain.dtype.lanes != wanted.lanes) {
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

}  // namespace reprise::inline REPRISE_ABI
