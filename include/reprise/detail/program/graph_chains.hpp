#pragma once

// Splits a graph into paths, each of which runs one node at a time.

#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The positions, ascending, of edges of which no two share a source or a target. Those on longer
/// paths are preferred.
inline std::vector<std::size_t> edges_along_chains(const Graph& graph) {
  const std::vector<Edge>& edges = graph.edges;
  std::vector<std::uint32_t> before(graph.nodes.size());
  std::vector<std::uint32_t> after(graph.nodes.size());
  for (const Edge& edge : edges) before[edge.to] = std::max(before[edge.to], before[edge.from] + 1);
  for (const Edge& edge : std::views::reverse(edges))
    after[edge.from] = std::max(after[edge.from], after[edge.to] + 1);

  std::vector<std::size_t> by_length(edges.size());
  std::iota(by_length.begin(), by_length.end(), std::size_t{0});
  std::ranges::sort(by_length, {}, [&](std::size_t i) {
    return std::pair(~(before[edges[i].from] + after[edges[i].to]), i);
  });
  std::vector<bool> leads(graph.nodes.size());
  std::vector<bool> follows(graph.nodes.size());
  std::vector<std::size_t> chosen;
  for (const std::size_t i : by_length) {
    if (leads[edges[i].from] || follows[edges[i].to]) continue;
    leads[edges[i].from] = follows[edges[i].to] = true;
    chosen.push_back(i);
  }
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace reprise::inline REPRISE_ABI::detail
