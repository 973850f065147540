#pragma once

// Guesses, from one capture, which words point into the arguments. A replay must prove the guess.

#include <reprise/detail/passes/relocation.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Each word that lies in a region.
inline std::vector<Link> links_by_address(const Trace& trace) {
  std::vector<Link> links;
  for_each_word(trace.graph, [&](Word word, Address value) {
    const auto holds = [&](const Region& region) { return region.range.contains(value); };
    const auto region = std::ranges::find_if(trace.regions, holds);
    if (region == trace.regions.end()) return;
    links.push_back({word, static_cast<std::size_t>(region - trace.regions.begin())});
  });
  return links;
}

/// Whether a kernel gets both a pointer into a range and the address just past it. That may be the
/// end of a loop or the start of the next tensor, and a trial of the wrong guess would run wild.
inline bool may_pass_end(const Graph& graph, Range range) {
  std::set<std::uint32_t> inside;
  std::set<std::uint32_t> at_end;
  for_each_word(graph, [&](Word word, Address value) {
    if (!std::holds_alternative<KernelOp>(graph.nodes[word.node].op)) return;
    if (range.contains(value)) inside.insert(word.node);
    if (value == range.end()) at_end.insert(word.node);
  });
  return std::ranges::any_of(at_end, [&](std::uint32_t node) { return inside.contains(node); });
}

/// Regions that must move together or not at all, in the order of their addresses: in a trial they
/// stay in that order, so that a loop from one to the next stays in bounds.
struct Chain {
  std::vector<std::size_t> regions;
  bool open = false;  ///< The last one's end may be passed too, and is no region's start.
};

/// Puts each region in one chain.
inline std::vector<Chain> chains_of(const Trace& trace) {
  std::vector<std::size_t> order(trace.regions.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::pair(trace.regions[i].range.base, i); });
  std::vector<Chain> chains;
  Address end = 0;
  for (const std::size_t i : order) {
    const Range range = trace.regions[i].range;
    if (chains.empty() || !chains.back().open || range.base != end) chains.emplace_back();
    chains.back().regions.push_back(i);
    chains.back().open = may_pass_end(trace.graph, range);
    end = range.end();
  }
  return chains;
}

}  // namespace reprise::detail
