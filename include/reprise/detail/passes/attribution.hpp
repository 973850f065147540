#pragma once

// Guesses, from one capture, which words point into the arguments. A replay must prove the guess.

#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/node_traits.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Each word that lies in a region.
inline std::vector<Link> links_by_address(const Trace& trace) {
  std::vector<Link> links;
  for_each_word(trace.graph, [&](Word word, Address value, Effect /*effect*/) {
    if (const auto region = trace.region_at(value); region && trace.may_be_pointer(word))
      links.push_back({word, *region});
  });
  return links;
}

/// Whether a kernel gets both a pointer into a range and the address just past it. That may be the
/// end of a loop or the start of the next tensor, and a trial of the wrong guess would run wild.
inline bool may_pass_end(const Graph& graph, Range range) {
  std::set<std::uint32_t> inside;
  std::set<std::uint32_t> at_end;
  for_each_word(graph, [&](Word word, Address value, Effect effect) {
    if (effect != Effect::unknown) return;  // a copy or a fill has starts, and no ends
    if (range.contains(value)) inside.insert(word.node);
    if (value == range.end()) at_end.insert(word.node);
  });
  return std::ranges::any_of(at_end, [&](std::uint32_t node) { return inside.contains(node); });
}

/// Adjacent regions that must move together or not at all, in the order of their addresses. They
/// keep that order in a trial, so that a loop from one to the next stays in bounds.
struct RegionGroup {
  std::vector<std::size_t> regions;
  bool open = false;  ///< The last one's end may be passed too, and is no region's start.
};

/// Puts each region in one group.
inline std::vector<RegionGroup> group_regions(const Trace& trace) {
  const std::vector<Region>& regions = trace.regions();
  std::vector<RegionGroup> groups;
  Address end = 0;
  for (const std::size_t i :
       numbers_by(regions.size(), [&](std::size_t n) { return regions[n].range.base; })) {
    const Range range = regions[i].range;
    if (groups.empty() || !groups.back().open || range.base != end) groups.emplace_back();
    groups.back().regions.push_back(i);
    groups.back().open = may_pass_end(trace.graph, range);
    end = range.end();
  }
  return groups;
}

}  // namespace reprise::inline REPRISE_ABI::detail
