#pragma once

#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The nodes of an acyclic graph in an order in which they can run. Of those that are ready, the
/// one with the lowest `priority(node)` goes next. The edges must be sorted.
template <class Priority>
std::vector<std::uint32_t> topological_order(std::size_t nodes, std::span<const Edge> edges,
                                             Priority priority) {
  std::vector<std::uint32_t> waiting(nodes);
  for (const Edge& edge : edges) ++waiting[edge.to];
  using Ready = std::pair<std::uint64_t, std::uint32_t>;
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
  for (std::uint32_t node = 0; node < nodes; ++node) {
    if (waiting[node] == 0) ready.emplace(priority(node), node);
  }

  std::vector<std::uint32_t> order;
  order.reserve(nodes);
  while (!ready.empty()) {
    const std::uint32_t node = order.emplace_back(ready.top().second);
    ready.pop();
    auto edge = std::lower_bound(edges.begin(), edges.end(), Edge{node});
    for (; edge != edges.end() && edge->from == node; ++edge) {
      if (--waiting[edge->to] == 0) ready.emplace(priority(edge->to), edge->to);
    }
  }
  return order;
}

/// Gives an acyclic graph the order that `Graph` promises. Ties keep the order they came in, so
/// that two captures of one function number their nodes alike.
inline void put_in_order(Graph& graph) {
  std::sort(graph.edges.begin(), graph.edges.end());
  const auto forward = [](const Edge& edge) { return edge.from < edge.to; };
  if (std::all_of(graph.edges.begin(), graph.edges.end(), forward)) return;

  std::vector<Node> nodes;
  std::vector<std::uint32_t> number(graph.nodes.size());
  for (const std::uint32_t node :
       topological_order(graph.nodes.size(), graph.edges, [](std::uint32_t n) { return n; })) {
    number[node] = static_cast<std::uint32_t>(nodes.size());
    nodes.push_back(std::move(graph.nodes[node]));
  }
  graph.nodes = std::move(nodes);
  for (Edge& edge : graph.edges) {
    edge.from = number[edge.from];
    edge.to = number[edge.to];
  }
  std::sort(graph.edges.begin(), graph.edges.end());
}

}  // namespace reprise::inline REPRISE_ABI::detail
