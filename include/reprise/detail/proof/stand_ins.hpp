#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/memory_map.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Private copies of allocations that other code may be writing to. A replay on these shows which
/// words of the real ones a run has written, so that only those are put back.
template <Backend B>
class StandIns {
 public:
  /// The copies of `shared` start as the checkpoint has them. Tables that point there are copied
  /// too, and point to the copies.
  StandIns(const Bindings<B>& real, std::span<const View<B>> shared,
           const Checkpoint<B>& checkpoint, StreamState<B>& stream)
      : bindings_(real), checkpoint_(checkpoint), stream_(stream) {
    const std::vector<std::pair<View<B>, Address>> words = stored_pointers();
    std::vector<Range> ranges;
    for (const View<B>& view : shared) ranges.push_back(view.storage->range());
    for (const auto& [word, address] : words) {
      if (variables_.contains(word.range().base)) continue;
      ranges.push_back(word.storage->range());
    }
    for (const Range& range : merged(with_overlapping_buffers(std::move(ranges)))) copy(range);
    for (const View<B>& view : shared) checkpoint.copy_to(twin_of(view), view);
    for (const auto& [word, address] : words) {
      const Address moved = twin_of(address);
      if (moved == address) continue;
      if (variables_.contains(word.range().base))
        complete_ = false;
      else
        twin_of(word).upload(bytes_of(moved), stream);
    }
    for (LiveBuffer<B>& buffer : bindings_.buffers) buffer.view = twin_of(buffer.view);
  }

  /// False if a module variable leads to the real memory, since kernels reach those by name.
  [[nodiscard]] bool complete() const noexcept { return complete_; }

  [[nodiscard]] const Bindings<B>& bindings() const noexcept { return bindings_; }

  /// The view itself, if it has no copy.
  [[nodiscard]] View<B> twin_of(View<B> view) const {
    if (const Copy* found = copy_at(address_of(view.data))) {
      view.storage = found->storage;
      view.data = pointer_to(twin_of(address_of(view.data)));
    }
    return view;
  }

  /// After a replay on the copies, restores the words of one of `shared` that it changed there.
  void undo_writes(const View<B>& view) const {
    const std::vector<Range> pieces = pieces_of(view.range());
    if (pieces.empty()) return;
    const View<B> room = View<B>::allocate({pieces.front().bytes + 8}, DType::uint8, stream_);
    for (const Range& piece : pieces) {
      const View<B> real = part(view.storage, piece);
      const View<B> before = part(room, Range{0, piece.bytes});
      const View<B> after = twin_of(real);
      checkpoint_.copy_to(before, real);
      if (same_contents(before, after, stream_)) continue;
      if (!B::Graphs::undo_difference(real.use(stream_, Access::write), before.data, after.data,
                                      piece.bytes, stream_.handle())) {
        real.copy_from(before, stream_);
      }
      B::synchronize(stream_.handle());
    }
  }

 private:
  struct Copy {
    Range original;
    StorageRef<B> storage;
  };

  /// Each word that points into a buffer, with its value.
  std::vector<std::pair<View<B>, Address>> stored_pointers() {
    MemoryMap<B> map(bindings_);
    for (std::uint32_t i = 0; i < map.size(); ++i) {
      const LiveBuffer<B>& buffer = bindings_.buffers[i];
      if (!buffer.variable.empty()) variables_.add(buffer.range());
      map.reach(i);
    }
    std::vector<std::pair<View<B>, Address>> words;
    map.walk([&](const View<B>& piece) { return contents_of(piece, stream_); },
             [&](const StoredWord& word) {
               if (!map.find(word.address) ||
                   (word.reading != Reading::pointer && !map.resembles_pointer(word)))
                 return;
               const Range offsets{word.offset, sizeof(Address)};
               words.emplace_back(part(bindings_.buffers[word.holder].view, offsets), word.address);
             });
    return words;
  }

  /// A buffer must move whole or not at all.
  [[nodiscard]] std::vector<Range> with_overlapping_buffers(std::vector<Range> ranges) const {
    RangeSet moving;
    for (const Range& range : ranges) moving.add(range);
    for (const LiveBuffer<B>& buffer : bindings_.buffers) {
      if (moving.overlaps(buffer.range())) ranges.push_back(buffer.range());
    }
    return ranges;
  }

  void copy(Range range) {
    auto& allocator = Context<B>::of(bindings_.device).allocator();
    const std::shared_ptr<std::byte> memory = allocator.allocate_like(std::array{range});
    B::copy(memory.get(), pointer_to(range.base), range.bytes, stream_.handle());
    StorageRef<B> storage =
        allocator.wrap(Range{address_of(memory.get()), range.bytes}, MemoryKind::device, memory);
    storage->order(stream_, Access::write);
    by_end_.emplace(range.end(), Copy{range, std::move(storage)});
  }

  [[nodiscard]] const Copy* copy_at(Address address) const {
    const auto found = by_end_.upper_bound(address);
    return found != by_end_.end() && found->second.original.contains(address) ? &found->second
                                                                              : nullptr;
  }

  [[nodiscard]] Address twin_of(Address address) const {
    const Copy* found = copy_at(address);
    return found == nullptr ? address
                            : found->storage->range().base + (address - found->original.base);
  }

  Bindings<B> bindings_;
  const Checkpoint<B>& checkpoint_;
  StreamState<B>& stream_;
  RangeSet variables_;
  std::map<Address, Copy> by_end_;
  bool complete_ = true;
};

}  // namespace reprise::inline REPRISE_ABI::detail
