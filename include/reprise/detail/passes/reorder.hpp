#pragma once

// The pass that gives a schedule's nodes other edges.

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/precedence.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Another order for the nodes of a graph.
struct NodeOrder {
  std::vector<std::uint32_t> numbers;  ///< Each node's new number.
  std::vector<Edge> edges;             ///< Between the new numbers, as in a `Graph`.

  bool operator==(const NodeOrder&) const = default;

  /// Whether each of these edges, which are between the old numbers, still follows from its own.
  [[nodiscard]] bool keeps(std::span<const Edge> required) const {
    const std::vector<NodeSet> ancestors = ancestors_of(numbers.size(), edges);
    return std::all_of(required.begin(), required.end(), [&](const Edge& edge) {
      return ancestors[numbers[edge.to]].contains(numbers[edge.from]);
    });
  }
};

/// The order in which each node waits for its dependencies and no more.
inline NodeOrder widest_order(std::size_t nodes, std::vector<Edge> dependencies) {
  NodeOrder order{std::vector<std::uint32_t>(nodes), std::move(dependencies)};
  std::iota(order.numbers.begin(), order.numbers.end(), 0U);
  return order;
}

/// Each marker must keep its order with all other nodes, so that no node enters or leaves a body.
inline Schedule reordered(const Schedule& before, const NodeOrder& order) {
  Schedule after = before;
  for (std::size_t node = 0; node < order.numbers.size(); ++node) {
    after.graph.nodes[order.numbers[node]] = before.graph.nodes[node];
    after.origins[order.numbers[node]] = before.origins[node];
  }
  after.graph.edges = order.edges;
  if (has_bodies(after.graph)) after.graph.edges = enclosed_edges(after.graph, Bodies(after.graph));
  for (Use& use : after.uses) use.word.node = order.numbers[use.word.node];
  std::ranges::sort(after.uses, {}, &Use::word);
  return after;
}

}  // namespace reprise::inline REPRISE_ABI::detail
