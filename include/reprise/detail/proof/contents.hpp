#pragma once

// Looking at parts of device memory from the host.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/runtime/graphs.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// All ones: a NaN, which no arithmetic hides. Floats of 4 bits have none, and read it as -6.
inline constexpr std::byte poison{0xff};

template <Backend B>
View<B> filled(View<B> view, std::byte value, StreamState<B>& stream) {
  view.fill(std::array{value}, stream);
  return view;
}

/// Waits for a view's contents.
template <Backend B>
Bytes contents_of(const View<B>& view, StreamState<B>& stream) {
  Bytes bytes(view.bytes());
  view.download(bytes.data(), stream);
  return bytes;
}

/// Some of a storage's memory: elements of `dtype` if it is a whole number of them, else bytes.
template <Backend B>
View<B> part(const StorageRef<B>& storage, Range range, DType dtype = DType::uint8) {
  if (range.bytes % size_of(dtype) != 0) dtype = DType::uint8;
  return {storage, pointer_to(range.base), {range.bytes / size_of(dtype)}, dtype};
}

/// Some of a view's bytes. `offsets.base` counts from the view's start.
template <Backend B>
View<B> part(const View<B>& view, Range offsets) {
  return part(view.storage, {address_of(view.data) + offsets.base, offsets.bytes});
}

/// Cuts a range into pieces that the host can hold at little cost. None is empty, and no aligned
/// word is split.
inline std::vector<Range> pieces_of(Range whole) {
  constexpr std::uint64_t most = std::uint64_t{4} << 20;
  std::vector<Range> pieces;
  for (Address at = whole.base; at < whole.end(); at = pieces.back().end())
    pieces.push_back({at, std::min(most - at % 8, whole.end() - at)});
  return pieces;
}

/// Waits until `target` holds what `source` does. Either may be a backup on the host.
template <Backend B>
void copy_and_wait(const View<B>& target, const View<B>& source, StreamState<B>& stream) {
  target.copy_from(source, stream);
  B::synchronize(stream.handle());
}

/// Zeroes the parts of a tensor from `empty` that still hold what an earlier tensor left there.
template <Backend B>
void zero_unwritten(Storage<B>& storage, StreamState<B>& stream) {
  const std::vector<Range> parts = storage.take_unwritten();
  if (parts.empty()) return;
  const typename B::RelaxedCaptureMode relaxed;
  storage.order(stream, Access::write);
  for (const Range& range : parts)
    B::fill(pointer_to(range.base), 0, FillOp{1, range.bytes}, stream.handle());
  B::synchronize(stream.handle());
}

/// Whether two views of one size hold the same bytes. Either may be a backup on the host.
template <Backend B>
bool same_contents(const View<B>& a, const View<B>& b, StreamState<B>& stream) {
  constexpr std::size_t worth_a_kernel = std::size_t{64} << 10;
  if (a.bytes() >= worth_a_kernel && a.storage->kind() == MemoryKind::device &&
      b.storage->kind() == MemoryKind::device) {
    const auto flag = filled(View<B>::allocate({}, DType::uint32, stream), std::byte{0}, stream);
    if (B::Graphs::flag_difference(flag.data, a.use(stream, Access::read),
                                   b.use(stream, Access::read), a.bytes(), stream.handle())) {
      return contents_of(flag, stream) == Bytes(flag.bytes());
    }
  }
  return std::ranges::all_of(pieces_of({0, a.bytes()}), [&](Range piece) {
    return contents_of(part(a, piece), stream) == contents_of(part(b, piece), stream);
  });
}

/// Whether a view holds nothing but `element`, over and over.
template <Backend B>
bool holds_only(const View<B>& view, const Bytes& element, StreamState<B>& stream) {
  if (view.bytes() == 0) return true;
  // The first is right, and each equals the next.
  const std::uint64_t rest = view.bytes() - element.size();
  return contents_of(part(view, Range{0, element.size()}), stream) == element &&
         same_contents(part(view, Range{0, rest}), part(view, Range{element.size(), rest}), stream);
}

}  // namespace reprise::inline REPRISE_ABI::detail
