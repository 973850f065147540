#pragma once

// Gives temporaries offsets in one block of memory, where those that never live together overlap.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

struct Arena {
  std::vector<std::uint64_t> offsets;
  std::uint64_t bytes = 0;

  void place(std::size_t temporary, Range range) {
    offsets[temporary] = range.base;
    bytes = std::max(bytes, range.end());
  }
};

/// The numbers below `count`, sorted by `key(number)` and then by number.
template <class Key>
std::vector<std::size_t> numbers_by(std::size_t count, Key key) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), std::size_t{0});
  std::ranges::sort(numbers, {}, [&](std::size_t i) { return std::pair(key(i), i); });
  return numbers;
}

/// Gives each temporary, largest first, the lowest offset at which it overlaps none that it lives
/// beside. `ends_before(i, j)` says that number `i` is dead before `j` is born. The result is
/// tight, but the time is quadratic.
template <std::predicate<std::size_t, std::size_t> EndsBefore>
Arena pack_tightly(std::span<const Allocation> temporaries, EndsBefore ends_before) {
  Arena arena{std::vector<std::uint64_t>(temporaries.size())};
  const auto offset_of = [&](std::size_t i) { return arena.offsets[i]; };
  std::vector<std::size_t> by_offset;
  for (const std::size_t i :
       numbers_by(temporaries.size(), [&](std::size_t n) { return ~temporaries[n].bytes; })) {
    const Allocation& placing = temporaries[i];
    std::uint64_t offset = 0;
    for (const std::size_t j : by_offset) {
      if (ends_before(i, j) || ends_before(j, i)) continue;
      if (offset + placing.bytes <= offset_of(j)) break;
      offset = std::max(offset, round_up(offset_of(j) + temporaries[j].bytes, device_alignment));
    }
    arena.place(i, {offset, placing.bytes});
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, offset_of), i);
  }
  return arena;
}

/// The same, by the lifetimes that they had when they were captured.
inline Arena pack_by_size(std::span<const Allocation> temporaries) {
  return pack_tightly(temporaries, [&](std::size_t i, std::size_t j) {
    return temporaries[i].lifetime.ends_before(temporaries[j].lifetime);
  });
}

/// The parts of an arena that one stream may reuse. Neighbours are merged.
class FreeList {
 public:
  /// The start of the smallest part that fits. Otherwise the arena must grow from `top`, its end,
  /// or from the start of a free part that ends there.
  Address take(std::uint64_t bytes, Address top) {
    if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
      const Range part = remove(best->second);
      give({part.base + bytes, part.bytes - bytes});
      return part.base;
    }
    const auto last = ending_at(top);
    return last ? remove(*last).base : top;
  }

  void give(Range part) {
    if (part.bytes == 0) return;
    if (by_base_.contains(part.end())) part.bytes += remove(part.end()).bytes;
    if (const auto before = ending_at(part.base))
      part = {*before, remove(*before).bytes + part.bytes};
    by_base_.emplace(part.base, part.bytes);
    by_size_.emplace(part.bytes, part.base);
  }

 private:
  [[nodiscard]] std::optional<Address> ending_at(Address end) const {
    const auto after = by_base_.lower_bound(end);
    if (after == by_base_.begin()) return std::nullopt;
    const auto& [base, bytes] = *std::prev(after);
    return base + bytes == end ? std::optional(base) : std::nullopt;
  }

  Range remove(Address base) {
    const std::uint64_t bytes = by_base_.extract(base).mapped();
    by_size_.erase({bytes, base});
    return {base, bytes};
  }

  std::map<Address, std::uint64_t> by_base_;
  std::set<std::pair<std::uint64_t, Address>> by_size_;
};

/// Places temporaries by best fit in the order of their births, as an allocator would have.
inline Arena pack_by_birth(std::span<const Allocation> temporaries) {
  const std::size_t count = temporaries.size();
  const auto lifetime = [&](std::size_t i) { return temporaries[i].lifetime; };
  const auto room = [&](std::size_t i) { return round_up(temporaries[i].bytes, device_alignment); };
  const auto by_death = numbers_by(count, [&](std::size_t i) { return lifetime(i).died; });

  Arena arena{std::vector<std::uint64_t>(count)};
  std::map<std::uint64_t, FreeList> by_stream;
  auto dead = by_death.begin();
  for (const std::size_t i : numbers_by(count, [&](std::size_t n) { return lifetime(n).born; })) {
    for (; lifetime(*dead).died <= lifetime(i).born; ++dead) {
      const std::uint64_t stream = lifetime(*dead).died_on;
      if (stream != 0) by_stream[stream].give({arena.offsets[*dead], room(*dead)});
    }
    const Address top = round_up(arena.bytes, device_alignment);
    arena.place(i, {by_stream[lifetime(i).born_on].take(room(i), top), temporaries[i].bytes});
  }
  return arena;
}

inline Arena pack_arena(std::span<const Allocation> temporaries) {
  constexpr std::size_t most_by_size = 1500;  // which takes a few milliseconds
  return temporaries.size() <= most_by_size ? pack_by_size(temporaries)
                                            : pack_by_birth(temporaries);
}

}  // namespace reprise::inline REPRISE_ABI::detail
