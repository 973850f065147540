#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/proof/contents.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// New places for tensors, in their old order, with filler between. Each has as much room behind
/// it as it had before, so a larger temporary that shared its address is seen, and does no harm.
template <Backend B>
class GuardedTensors {
 public:
  /// A tensor's old room ends with its allocation, or with the one of `pools` that holds it.
  GuardedTensors(std::span<const View<B>> tensors, std::span<const View<B>> pools, std::byte filler,
                 StreamState<B>& stream)
      : filler_(filler), stream_(stream), views_(tensors.begin(), tensors.end()) {
    std::vector<std::size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), std::size_t{0});
    std::ranges::sort(order, {}, [&](std::size_t i) { return tensors[i].range().base; });
    std::vector<std::uint64_t> offsets(tensors.size());
    std::uint64_t bytes = margin;
    for (const std::size_t i : order) {
      offsets[i] = bytes;
      bytes += round_up(room_of(tensors[i].range(), pools), margin) + 2 * margin;
    }
    all_ = filled(View<B>::allocate({bytes}, DType::uint8, stream), filler, stream);
    for (std::size_t i = 0; i < views_.size(); ++i) {
      views_[i].storage = all_.storage;
      // Each of bits 8 to 15 changes, to show a short scalar that lies over a stale pointer.
      const Address first = address_of(all_.data) + offsets[i];
      const Address wanted = ~address_of(tensors[i].data) & (margin - device_alignment);
      views_[i].data = pointer_to(first + (wanted - first) % margin);
    }
  }

  [[nodiscard]] std::span<const View<B>> views() const noexcept { return views_; }

  /// Whether nothing outside the tensors has been written.
  [[nodiscard]] bool is_intact() const {
    RangeSet tensors;
    for (const View<B>& view : views_) tensors.add(view.range());
    return std::ranges::all_of(tensors.gaps_in(all_.range()), [&](Range range) {
      return holds_only(part(all_.storage, range), Bytes{filler_}, stream_);
    });
  }

 private:
  static constexpr std::uint64_t margin = std::uint64_t{1} << 16;

  static std::uint64_t room_of(Range tensor, std::span<const View<B>> pools) {
    Address end = std::max(tensor.end(), B::locate(tensor.base).range.end());
    for (const View<B>& pool : pools) {
      if (pool.range().contains(tensor.base)) end = std::max(end, pool.range().end());
    }
    return end - tensor.base;
  }

  std::byte filler_;
  StreamState<B>& stream_;
  std::vector<View<B>> views_;
  View<B> all_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
