#pragma once

// The fallback for an argument whose pointers cannot be patched.

#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::detail {

/// Adds a node that all others follow.
inline void put_first(Trace& trace, std::vector<Link>& links, const Node& node) {
  Graph& graph = trace.graph;
  graph.nodes.insert(graph.nodes.begin(), node);
  for (Link& link : links) ++link.word.node;
  for (Relocation& scalar : trace.scalars) ++scalar.node;
  std::vector<bool> follows(graph.nodes.size());
  for (Edge& edge : graph.edges) {
    ++edge.from;
    follows[++edge.to] = true;
  }
  for (std::uint32_t n = 1; n < graph.nodes.size(); ++n) {
    if (!follows[n]) graph.edges.push_back({0, n});
  }
  std::ranges::sort(graph.edges);
}

/// Adds a node that follows all others, and returns its number.
inline std::uint32_t put_last(Graph& graph, const Node& node) {
  const auto last = static_cast<std::uint32_t>(graph.nodes.size());
  graph.nodes.push_back(node);
  std::vector<bool> awaited(last);
  for (const Edge& edge : graph.edges) {
    if (edge == Edge{edge.from, edge.to}) awaited[edge.from] = true;  // others may start early
  }
  for (std::uint32_t n = 0; n < last; ++n) {
    if (!awaited[n]) graph.edges.push_back({n, last});
  }
  std::ranges::sort(graph.edges);
  return last;
}

/// Leaves the graph working on an input or output where it lay in the trace, and adds the copies
/// between there and each call's argument. Only those copies are then linked to the region.
inline void copy_argument(Trace& trace, std::vector<Link>& links, std::size_t region,
                          bool in_place = false) {
  std::erase_if(links, [&](const Link& link) { return link.region == region; });
  const Range range = trace.regions[region].range;
  if (range.bytes == 0) return;
  const Node copy{CopyOp{range.bytes}, two_words(range.base, range.base)};
  const bool input = trace.regions[region].source == Source::input;
  if (input) {
    put_first(trace, links, copy);
    links.insert(links.begin(), {{0, 8}, region});
  }
  if (!input || in_place) links.push_back({{put_last(trace.graph, copy), 0}, region});
}

}  // namespace reprise::detail
