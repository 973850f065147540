#pragma once

#include <reprise/detail/api/copy.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <span>
#include <type_traits>
#include <utility>

namespace reprise::inline REPRISE_ABI {

// Each `copy` is queued on `stream`, or on the current stream of the tensor's device, after earlier
// work on both sides. Sizes that differ throw `ArgumentError`.

/// Copies between tensors of one shape, on one GPU or two. Throws `ArgumentError` if they partly
/// overlap.
template <Element T, DeviceTag Tag, detail::SourceFor<T> U, DeviceTag From>
void copy(const Tensor<T, Tag>& target, const Tensor<U, From>& source,
          const OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<Tag, From>();
  const auto& to = detail::Inside::of(target);
  detail::checked_copy(to, detail::Inside::of(source), target.shape() == source.shape(),
                       detail::stream_for(to, stream));
}

/// Copies from pinned memory, which is read when the stream reaches the copy. Inside `compile`, the
/// executable reads it again at each call.
template <Element T, DeviceTag Tag, DeviceTag From>
void copy(const Tensor<T, Tag>& target, const PinnedBuffer<T, From>& source,
          const OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<Tag, From>();
  const auto& to = detail::Inside::of(target);
  detail::checked_copy(to, detail::Inside::of(source), std::cmp_equal(target.size(), source.size()),
                       detail::stream_for(to, stream));
}

/// Copies to pinned memory, without waiting.
template <Element T, DeviceTag To, detail::SourceFor<T> U, DeviceTag Tag>
void copy(const PinnedBuffer<T, To>& target, const Tensor<U, Tag>& source,
          const OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<To, Tag>();
  const auto& from = detail::Inside::of(source);
  detail::checked_copy(detail::Inside::of(target), from,
                       std::cmp_equal(target.size(), source.size()),
                       detail::stream_for(from, stream));
}

/// Copies from any host memory, which is read before this returns. Inside `compile`, the values are
/// frozen into the executable.
template <Element T, DeviceTag Tag>
  requires(!std::is_const_v<T>)
void copy(const Tensor<T, Tag>& target, std::type_identity_t<std::span<const T>> source,
          const OptionalStream<Tag>& stream = {}) {
  const auto& to = detail::Inside::of(target);
  if (std::cmp_not_equal(target.size(), source.size())) {
    throw ArgumentError(detail::text("cannot copy ", detail::counted(source.size(), "value"),
                                     " to ", to.type(), ": the sizes differ"));
  }
  to.upload(std::as_bytes(source), detail::stream_for(to, stream));
}

}  // namespace reprise::inline REPRISE_ABI
