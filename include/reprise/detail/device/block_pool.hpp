#pragma once

#include <reprise/detail/base/bytes.hpp>

#include <cstdint>
#include <iterator>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Cuts segments of memory into blocks by best fit, and merges free neighbours. It only does the
/// arithmetic: it knows no device, takes no lock, and an owner is just a number.
template <class = void>
class BlockPool {
 public:
  /// A segment serves one owner and one size class, so that small blocks never fragment the space
  /// for large ones.
  struct Segment {
    Range range;
    std::uint64_t owner = 0;
    bool small = false;
    std::uint64_t number = 0;  ///< Set by the pool.
  };

  struct Block {
    Range range;
    Segment* segment = nullptr;
    bool free = true;
    void* user_data = nullptr;
  };

  void add_segment(const Segment& segment) {
    Segment& added = segments_.emplace(segment.range.base, segment).first->second;
    added.number = segments_added_++;
    list(blocks_.emplace(segment.range.base, Block{segment.range, &added}).first->second);
  }

  /// The smallest free block that fits, cut to size; null if there is none. The older segment wins
  /// a tie, so that the choice does not depend on where the driver put them.
  Block* take(std::uint64_t owner, bool small, std::uint64_t bytes) {
    const auto best = free_.lower_bound({owner, small, bytes, 0, 0});
    if (best == free_.end() || std::get<0>(*best) != owner || std::get<1>(*best) != small) {
      return nullptr;
    }
    Block& block = blocks_.at(std::get<4>(*best));
    if (block.range.bytes > bytes) {
      const Range rest{block.range.base + bytes, block.range.bytes - bytes};
      list(blocks_.emplace(rest.base, Block{rest, block.segment}).first->second);
      block.range.bytes = bytes;
    }
    free_.erase(best);
    block.free = false;
    return &block;
  }

  void give_back(Block* given) {
    auto block = blocks_.find(given->range.base);
    const auto mergeable = [segment = given->segment](const Block& other) {
      return other.free && other.segment == segment;
    };
    if (const auto next = std::next(block); next != blocks_.end() && mergeable(next->second)) {
      free_.erase(key(next->second));
      block->second.range.bytes += next->second.range.bytes;
      blocks_.erase(next);
    }
    if (block != blocks_.begin() && mergeable(std::prev(block)->second)) {
      const auto merged = block--;
      free_.erase(key(block->second));
      block->second.range.bytes += merged->second.range.bytes;
      blocks_.erase(merged);
    }
    block->second.free = true;
    block->second.user_data = nullptr;
    list(block->second);
  }

  /// Hands all of one owner's segments to another.
  void transfer(std::uint64_t from, std::uint64_t to) {
    for (auto& [base, segment] : segments_) {
      if (segment.owner == from) segment.owner = to;
    }
    auto entry = free_.lower_bound({from, false, 0, 0, 0});
    while (entry != free_.end() && std::get<0>(*entry) == from) {
      auto node = free_.extract(entry++);
      std::get<0>(node.value()) = to;
      free_.insert(std::move(node));
    }
  }

  /// Removes and returns the segments in which no block is taken, if `may_go(owner)`.
  template <class MayGo>
  std::vector<Range> remove_unused(MayGo may_go) {
    std::vector<Range> unused;
    std::erase_if(segments_, [&](const auto& entry) {
      const Block& first = blocks_.at(entry.first);
      if (!first.free || first.range != entry.second.range || !may_go(entry.second.owner))
        return false;
      unused.push_back(first.range);
      free_.erase(key(first));
      blocks_.erase(entry.first);
      return true;
    });
    return unused;
  }

  [[nodiscard]] bool owns_any(std::uint64_t owner) const {
    for (const auto& [base, segment] : segments_) {
      if (segment.owner == owner) return true;
    }
    return false;
  }

  /// The block, free or taken, that holds `address`; null outside the pool.
  [[nodiscard]] const Block* find(Address address) const {
    const auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return nullptr;
    const Block& block = std::prev(after)->second;
    return block.range.contains(address) ? &block : nullptr;
  }

 private:
  using Key = std::tuple<std::uint64_t, bool, std::uint64_t, std::uint64_t, Address>;

  static Key key(const Block& block) {
    const Segment& segment = *block.segment;
    return {segment.owner, segment.small, block.range.bytes, segment.number, block.range.base};
  }
  void list(const Block& block) { free_.insert(key(block)); }

  std::map<Address, Segment> segments_;
  std::map<Address, Block> blocks_;
  std::set<Key> free_;
  std::uint64_t segments_added_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
