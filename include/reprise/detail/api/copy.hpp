#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/stream.hpp>

#include <concepts>
#include <optional>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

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

}  // namespace reprise::inline REPRISE_ABI::detail
