#pragma once

// Sets of address ranges. Each operation takes logarithmic time, plus the size of its answer.

#include <reprise/detail/base/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Sorts ranges, and joins those that overlap or lie within `gap` of each other.
inline std::vector<Range> merged(std::vector<Range> ranges, std::uint64_t gap = 0) {
  std::ranges::sort(ranges, {}, &Range::base);
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (range.bytes == 0) continue;
    if (result.empty() || range.base >= result.back().end() + gap) result.push_back(range);
    result.back().bytes = std::max(result.back().end(), range.end()) - result.back().base;
  }
  return result;
}

/// The position of the one of some sorted, disjoint ranges that holds an address.
inline std::optional<std::size_t> range_at(std::span<const Range> ranges, Address address) {
  const auto range = std::ranges::upper_bound(ranges, address, {}, &Range::end);
  if (range == ranges.end() || !range->contains(address)) return std::nullopt;
  return range - ranges.begin();
}

/// The addresses that two overlapping ranges share.
inline Range intersection(Range a, Range b) {
  const Address base = std::max(a.base, b.base);
  return {base, std::min(a.end(), b.end()) - base};
}

/// The union of some ranges.
class RangeSet {
 public:
  void add(Range range) {
    if (range.bytes == 0) return;
    Address base = range.base;
    Address end = range.end();
    auto next = bases_.lower_bound(base);
    for (; next != bases_.end() && next->second <= end; next = bases_.erase(next)) {
      base = std::min(base, next->second);
      end = std::max(end, next->first);
    }
    bases_.emplace_hint(next, end, base);
  }

  [[nodiscard]] bool empty() const noexcept { return bases_.empty(); }

  [[nodiscard]] bool overlaps(Range range) const {
    const auto next = bases_.upper_bound(range.base);
    return range.bytes != 0 && next != bases_.end() && next->second < range.end();
  }

  [[nodiscard]] bool contains(Address address) const { return overlaps({address, 1}); }

  /// The parts of `range` that are in the set, in order.
  [[nodiscard]] std::vector<Range> parts_in(Range range) const {
    std::vector<Range> parts;
    for (auto next = bases_.upper_bound(range.base);
         range.bytes != 0 && next != bases_.end() && next->second < range.end(); ++next) {
      parts.push_back(intersection(range, Range{next->second, next->first - next->second}));
    }
    return parts;
  }

  /// The parts of `range` that are not in the set, in order.
  [[nodiscard]] std::vector<Range> gaps_in(Range range) const {
    std::vector<Range> gaps;
    Address from = range.base;
    for (auto next = bases_.upper_bound(from); next != bases_.end() && next->second < range.end();
         from = next++->first) {
      if (next->second > from) gaps.push_back({from, next->second - from});
    }
    if (from < range.end()) gaps.push_back({from, range.end() - from});
    return gaps;
  }

 private:
  std::map<Address, Address> bases_;  // maps each range's end to its base; no two touch
};

/// Finds which of some numbered ranges, which may overlap, hold an address.
class RangeIndex {
 public:
  /// The same number may be added again, for a range that has grown.
  void add(Range range, std::uint32_t number) {
    if (range.bytes == 0) return;
    split_at(range.base);
    split_at(range.end());
    auto piece = pieces_.upper_bound(range.base);
    for (Address from = range.base; from < range.end(); from = piece++->first) {
      const Address next = piece == pieces_.end() ? range.end() : piece->second.base;
      if (next > from)
        piece = pieces_.emplace_hint(piece, std::min(next, range.end()), Piece{from});
      piece->second.numbers.push_back(number);
    }
  }

  /// Of the ranges that hold `address`, the one that was added first.
  [[nodiscard]] std::optional<std::uint32_t> find(Address address) const {
    const auto piece = pieces_.upper_bound(address);
    if (piece == pieces_.end() || piece->second.base > address) return std::nullopt;
    return piece->second.numbers.front();
  }

  /// The numbers of the ranges that overlap `range`, ascending.
  [[nodiscard]] std::vector<std::uint32_t> overlapping(Range range) const {
    std::vector<std::uint32_t> found;
    for (auto piece = pieces_.upper_bound(range.base);
         range.bytes != 0 && piece != pieces_.end() && piece->second.base < range.end(); ++piece) {
      found.insert(found.end(), piece->second.numbers.begin(), piece->second.numbers.end());
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

 private:
  /// Addresses that all lie in the same ranges.
  struct Piece {
    Address base;
    std::vector<std::uint32_t> numbers{};
  };

  void split_at(Address address) {
    const auto piece = pieces_.upper_bound(address);
    if (piece == pieces_.end() || piece->second.base >= address) return;
    pieces_.emplace_hint(piece, address, piece->second);
    piece->second.base = address;
  }

  std::map<Address, Piece> pieces_;  // keyed by each piece's end
};

}  // namespace reprise::inline REPRISE_ABI::detail
