#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Memory for the captures of shapes that no trial will run. Nothing runs during a capture, so a
/// change to its marks shows that work has escaped, on whichever stream. The marks are checked once
/// for many shapes, so each costs next to nothing.
template <Backend B>
class MarkedMemory {
 public:
  explicit MarkedMemory(StreamState<B>& stream) : stream_(stream) {}

  /// No block is handed out twice before `next_shape`. No address is ever traced to one.
  StorageRef<B> take(std::size_t bytes, std::size_t parity) {
    // Sizes are rounded up by an eighth at most, so that neighbouring shapes use the same blocks.
    const std::size_t size = round_up(bytes, std::max<std::size_t>(512, std::bit_floor(bytes) / 8));
    Blocks& blocks = by_size_[{size, parity}];
    if (blocks.taken == 0) in_use_.push_back(&blocks);
    if (blocks.taken == blocks.all.size()) {
      auto& allocator = Context<B>::of(stream_.device()).allocator();
      auto storage = allocator.make_private(allocator.allocate_with_parity(size, stream_, parity));
      const typename Scope<B>::Suspended unobserved;
      const typename B::RelaxedCaptureMode relaxed;
      [[maybe_unused]] typename B::Graphs::EscapeWatch own_work;
      blocks.all.push_back(
          filled(View<B>::over(std::move(storage), {size}, DType::uint8), mark, stream_));
      B::synchronize(stream_.handle());
      held_bytes_ += size;
    }
    taken_bytes_ += size;
    return blocks.all[blocks.taken++].storage;
  }

  /// Makes every block free again. Returns whether so many are idle that it is time for `check`.
  bool next_shape() {
    constexpr std::size_t slack = std::size_t{16} << 20;
    for (Blocks* blocks : std::exchange(in_use_, {})) blocks->taken = 0;
    return held_bytes_ > 2 * std::exchange(taken_bytes_, 0) + slack;
  }

  /// Returns whether all marks are intact, and drops the blocks. The device must be idle.
  bool check() {
    next_shape();
    held_bytes_ = 0;
    return std::ranges::all_of(std::exchange(by_size_, {}), [&](const auto& entry) {
      return std::ranges::all_of(entry.second.all, [&](const View<B>& block) {
        return holds_only(block, Bytes{mark}, stream_);
      });
    });
  }

 private:
  /// As a number of any type, this is negative and of ordinary size, so that arithmetic changes it.
  static constexpr std::byte mark{0xbd};

  struct Blocks {
    std::vector<View<B>> all;
    std::size_t taken = 0;
  };

  StreamState<B>& stream_;
  std::map<std::pair<std::size_t, std::size_t>, Blocks> by_size_;  // and then by parity
  std::vector<Blocks*> in_use_;
  std::size_t held_bytes_ = 0;
  std::size_t taken_bytes_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
