#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

namespace reprise {
namespace detail {

template <DeviceTag Tag>
auto& stream_for(const View<BackendOf<Tag>>& tensor, const std::optional<Stream<Tag>>& stream) {
  return stream ? *Inside::of(*stream) : tensor.current_stream();
}

template <Backend B>
void checked_copy(const View<B>& target, const View<B>& source, bool sizes_match,
                  StreamState<B>& stream) {
  if (!sizes_match) {
    throw ArgumentError(text("cannot copy ", source.type(), " to ", target.type(),
                             ": the sizes differ; slice or reshape one of them"));
  }
  if (target.range().overlaps(source.range())) {
    if (target.data == source.data) return;
    throw ArgumentError("cannot copy between overlapping tensors; copy through a third");
  }
  target.copy_from(source, stream);
}

template <class U, class T>
concept SourceFor = std::same_as<std::remove_const_t<U>, T>;

}  // namespace detail

// Each `copy` is queued on `stream`, or on the current stream of the tensor's device, after earlier
// work on both sides. Sizes that differ throw `ArgumentError`.

/// Copies between tensors of one shape, on one GPU or two.
template <Element T, DeviceTag Tag, detail::SourceFor<T> U, DeviceTag From>
void copy(const Tensor<T, Tag>& target, const Tensor<U, From>& source,
          const detail::OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<Tag, From>();
  const auto& to = detail::Inside::of(target);
  detail::checked_copy(to, detail::Inside::of(source), target.shape() == source.shape(),
                       detail::stream_for(to, stream));
}

/// Copies from pinned memory, which is read when the stream gets there; in an executable, at
/// each call.
template <Element T, DeviceTag Tag, DeviceTag From>
void copy(const Tensor<T, Tag>& target, const PinnedBuffer<T, From>& source,
          const detail::OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<Tag, From>();
  const auto& to = detail::Inside::of(target);
  detail::checked_copy(to, detail::Inside::of(source), std::cmp_equal(target.size(), source.size()),
                       detail::stream_for(to, stream));
}

/// Copies to pinned memory, without waiting.
template <Element T, DeviceTag To, detail::SourceFor<T> U, DeviceTag Tag>
void copy(const PinnedBuffer<T, To>& target, const Tensor<U, Tag>& source,
          const detail::OptionalStream<Tag>& stream = {}) {
  detail::require_same_kind<To, Tag>();
  const auto& from = detail::Inside::of(source);
  detail::checked_copy(detail::Inside::of(target), from,
                       std::cmp_equal(target.size(), source.size()),
                       detail::stream_for(from, stream));
}

/// Copies from any host memory, which is read before this returns; in an executable, once and for
/// all.
template <Element T, DeviceTag Tag>
  requires(!std::is_const_v<T>)
void copy(const Tensor<T, Tag>& target, std::type_identity_t<std::span<const T>> source,
          const detail::OptionalStream<Tag>& stream = {}) {
  const auto& to = detail::Inside::of(target);
  if (std::cmp_not_equal(target.size(), source.size())) {
    throw ArgumentError(detail::text("cannot copy ", detail::counted(source.size(), "value"),
                                     " to ", to.type(), ": the sizes differ"));
  }
  to.upload(std::as_bytes(source), detail::stream_for(to, stream));
}

}  // namespace reprise
