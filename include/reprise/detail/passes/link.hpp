#pragma once

// From a trace to a schedule: which words are pointers, and to what. Parameters hold garbage that
// can look like an address, so the evidence is two captures at different addresses. A word that
// moves with a region points into it.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The bits of an address. Some code keeps a tag in the rest.
inline constexpr Address untagged = (Address{1} << 48) - 1;

/// Whether a word is close enough to a region to be a pointer from it, perhaps with a tag in its
/// top 16 bits. One that is not may still move with the region: its low half may be left over from
/// a pointer, under a 32-bit scalar that a relocation would spoil.
inline bool is_within_reach(const Region& region, Address word) {
  constexpr std::uint64_t reach = std::uint64_t{1} << 31;
  return std::min(region.distance_to(word), region.distance_to(word & untagged)) < reach;
}

/// The words of `a` that moved with a region in `b`, which did the same work. Neighbours can move
/// by one distance, and kernels form pointers outside their buffers, so the nearest region wins.
inline std::vector<Link> find_links(const Trace& a, const Trace& b) {
  struct Move {
    std::uint64_t distance;
    Address from;
    std::uint32_t region;
    auto operator<=>(const Move&) const = default;
  };
  std::vector<Move> moves;
  for (std::uint32_t i = 0; i < a.regions().size(); ++i) {
    const Address from = a.regions()[i].range.base;
    moves.push_back({b.regions()[i].range.base - from, from, i});
  }
  std::ranges::sort(moves);

  std::vector<Link> links;
  for_each_word(a.graph, [&](Word word, Address value, Effect /*effect*/) {
    const std::uint64_t distance = read_at(b.graph.nodes[word.node].params, word.offset) - value;
    if (distance == 0 || a.scratch_at(value)) return;
    // Regions are disjoint, so the nearest is one of the two around the address.
    const auto alike = std::ranges::equal_range(moves, distance, {}, &Move::distance);
    if (alike.empty()) return;
    const auto after = std::ranges::upper_bound(alike, value & untagged, {}, &Move::from);
    const std::array around{(after == alike.begin() ? after : after - 1)->region,
                            (after == alike.end() ? after - 1 : after)->region};
    const std::uint32_t nearest = std::ranges::min(around, {}, [&](std::uint32_t i) {
      return std::pair(a.regions()[i].distance_to(value & untagged), i);
    });
    if (is_within_reach(a.regions()[nearest], value)) links.push_back({word, nearest});
  });
  return links;
}

/// Whether a node is a kernel that got other numbers in `b` than in `a`, apart from its links
/// and its pointers to scratch. Only a byte for which `matters(offset)` counts.
template <class Matters>
bool is_unsteady(std::uint32_t node, const Trace& a, const Trace& b, std::span<const Link> links,
                 Matters matters) {
  const Bytes& first = a.graph.nodes[node].params;
  const Bytes& second = b.graph.nodes[node].params;
  for (std::uint32_t at = 0; at < first.size() && kernel_op(a.graph.nodes[node]) != nullptr; ++at) {
    const Word word{node, at / 8 * 8};
    if (first[at] == second[at] || std::ranges::binary_search(links, word, {}, &Link::word))
      continue;
    const bool in_scratch =
        word.offset + 8 <= first.size() && a.scratch_at(read_at(first, word.offset));
    if (!in_scratch && matters(at)) return true;
  }
  return false;
}

inline std::optional<std::uint32_t> first_unsteady_node(const Trace& a, const Trace& b,
                                                        std::span<const Link> links) {
  for (std::uint32_t n = 0; n < a.graph.nodes.size(); ++n) {
    if (is_unsteady(n, a, b, links, [](std::uint32_t /*offset*/) { return true; })) return n;
  }
  return std::nullopt;
}

/// Whether links found at another shape describe `trace` too, which spares a second capture: each
/// linked word lies in its region, and no other word lies in any.
inline bool links_hold(const Trace& trace, std::span<const Link> links) {
  const std::vector<Region>& regions = trace.regions();
  bool hold = true;
  auto next = links.begin();
  for_each_word(trace.graph, [&](Word word, Address value, Effect /*effect*/) {
    if (next != links.end() && next->word == word) {
      const std::size_t region = (next++)->region;
      hold = hold && region < regions.size() && regions[region].distance_to(value) == 0;
    } else {
      hold = hold && !trace.touches_region(value);
    }
  });
  return hold && next == links.end();
}

/// Replaces a trace's addresses by uses. Allocation `i` of the result is region `i` of the trace.
/// `find_buffer(word, value, effect)` is asked about each word that is neither linked nor in
/// scratch, and returns an optional `BufferOffset`.
template <class FindBuffer>
Schedule link(const Trace& trace, std::span<const Link> links, FindBuffer find_buffer) {
  Schedule schedule{.graph = trace.graph, .outputs = trace.outputs, .draws = trace.draws};
  schedule.origins.resize(trace.graph.nodes.size());
  std::iota(schedule.origins.begin(), schedule.origins.end(), 0U);

  const std::size_t first_scratch = trace.regions().size();
  schedule.allocations.reserve(first_scratch + trace.scratch.size());
  for (const Region& region : trace.regions())
    schedule.add(
        {region.source, region.index, region.range.bytes, region.lifetime, region.only_data});
  // Scratch keeps its distance from a multiple of the alignment, which kernels may have chosen by.
  const auto aligned_base = [](Range area) { return area.base - area.base % device_alignment; };
  for (const Range& area : trace.scratch)
    schedule.add({Source::arena, 0, area.end() - aligned_base(area)});

  const auto add_use = [&](Word word, std::size_t allocation, std::uint64_t offset, Effect effect) {
    schedule.uses.push_back(
        {word, static_cast<std::uint32_t>(allocation), static_cast<std::int64_t>(offset), effect});
    write_at(schedule.graph.nodes[word.node].params, word.offset, Address{0});
  };
  for (const Relocation& scalar : trace.scalars) {
    add_use({scalar.node, scalar.offset}, schedule.add({scalar.source, scalar.index}), 0,
            Effect::read);
  }

  std::map<std::uint32_t, std::uint32_t> allocation_of_buffer;
  auto next = links.begin();
  for_each_word(trace.graph, [&](Word word, Address value, Effect effect) {
    if (next != links.end() && next->word == word) {
      const std::uint32_t i = (next++)->region;
      const Region& region = trace.regions()[i];
      const bool by_value = region.source == Source::seed || region.source == Source::draw;
      add_use(word, i, value - region.range.base, by_value ? Effect::read : effect);
    } else if (!trace.may_be_pointer(word)) {
      return;
    } else if (const auto area = trace.scratch_at(value)) {
      add_use(word, first_scratch + *area, value - aligned_base(trace.scratch[*area]), effect);
    } else if (const std::optional<BufferOffset> place = find_buffer(word, value, effect)) {
      const auto [known, is_new] = allocation_of_buffer.try_emplace(place->buffer);
      if (is_new) known->second = schedule.add({Source::buffer, place->buffer});
      add_use(word, known->second, static_cast<std::uint64_t>(place->offset), effect);
    }
  });
  std::ranges::sort(schedule.uses, {}, &Use::word);
  return schedule;
}

}  // namespace reprise::inline REPRISE_ABI::detail
