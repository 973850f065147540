#pragma once

#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Gives an acyclic graph the order that `Graph` promises. Ties keep the order they came in, so
/// that two captures of one function number their nodes alike.
inline void put_in_order(Graph& graph) {
  std::sort(graph.edges.begin(), graph.edges.end());
  const auto forward = [](const Edge& edge) { return edge.from < edge.to; };
  if (std::all_of(graph.edges.begin(), graph.edges.end(), forward)) return;

  std::vector<std::uint32_t> waiting(graph.nodes.size());
  for (const Edge& edge : graph.edges) ++waiting[edge.to];
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> ready;
  for (std::uint32_t node = 0; node < waiting.size(); ++node) {
    if (waiting[node] == 0) ready.push(node);
  }

  std::vector<Node> nodes;
  std::vector<std::uint32_t> number(graph.nodes.size());
  while (!ready.empty()) {
    const std::uint32_t node = ready.top();
    ready.pop();
    number[node] = static_cast<std::uint32_t>(nodes.size());
    nodes.push_back(std::move(graph.nodes[node]));
    auto edge = std::lower_bound(graph.edges.begin(), graph.edges.end(), Edge{node});
    for (; edge != graph.edges.end() && edge->from == node; ++edge) {
      if (--waiting[edge->to] == 0) ready.push(edge->to);
    }
  }
  graph.nodes = std::move(nodes);
  for (Edge& edge : graph.edges) {
    edge.from = number[edge.from];
    edge.to = number[edge.to];
  }
  std::sort(graph.edges.begin(), graph.edges.end());
}

}  // namespace reprise::detail
