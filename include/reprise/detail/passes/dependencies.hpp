#pragma once

// Which of the orders in a captured graph matter.

#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/precedence.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Takes each node's footprint in turn, and tells which earlier nodes it conflicts with.
class ConflictFinder {
 public:
  explicit ConflictFinder(std::size_t nodes)
      : nodes_(nodes),
        all_(nodes),
        unbounded_(nodes),
        pollers_(nodes),
        input_readers_(nodes),
        buffer_writers_(nodes) {}

  /// The conflicts that arise only in a call that passes state as an input.
  [[nodiscard]] NodeSet through_inputs(const Footprint& footprint) const {
    NodeSet rivals(nodes_);
    if (footprint.reads_input) rivals |= buffer_writers_;
    if (footprint.writes_buffer) rivals |= input_readers_;
    return rivals;
  }

  /// Returns the others.
  NodeSet add(std::uint32_t node, const Footprint& footprint) {
    NodeSet rivals = footprint.unbounded ? all_ : unbounded_;
    if (footprint.polls) rivals |= pollers_;
    for (const std::uint32_t place : footprint.read) rivals |= users_of(place).writers;
    for (const std::uint32_t place : footprint.written) rivals |= users_of(place).all;

    all_.insert(node);
    if (footprint.unbounded) unbounded_.insert(node);
    if (footprint.polls) pollers_.insert(node);
    if (footprint.reads_input) input_readers_.insert(node);
    if (footprint.writes_buffer) buffer_writers_.insert(node);
    for (const std::uint32_t place : footprint.read) users_of(place).all.insert(node);
    for (const std::uint32_t place : footprint.written) {
      users_of(place).all.insert(node);
      users_of(place).writers.insert(node);
    }
    return rivals;
  }

 private:
  struct Users {
    explicit Users(std::size_t nodes) : all(nodes), writers(nodes) {}
    NodeSet all;
    NodeSet writers;
  };

  Users& users_of(std::uint32_t place) { return users_.try_emplace(place, nodes_).first->second; }

  std::size_t nodes_;
  NodeSet all_;
  NodeSet unbounded_;
  NodeSet pollers_;
  NodeSet input_readers_;
  NodeSet buffer_writers_;
  std::unordered_map<std::uint32_t, Users> users_;
};

/// The fewest edges that keep every two conflicting nodes in the order that they have in `graph`.
/// Two that have no order there get none: they may write different rows of one tensor. But no
/// capture passes state as an input, so that conflict gets the order in which the nodes were made.
inline std::vector<Edge> true_dependencies(const Graph& graph,
                                           std::span<const Footprint> footprints) {
  const std::size_t count = graph.nodes.size();
  const std::vector<NodeSet> captured = ancestors_of(count, graph.edges);
  std::vector<NodeSet> kept(count, NodeSet(count));
  ConflictFinder conflicts(count);
  std::vector<Edge> edges;
  for (std::uint32_t node = 0; node < count; ++node) {
    const NodeSet always = conflicts.through_inputs(footprints[node]);
    NodeSet required = conflicts.add(node, footprints[node]);
    required &= captured[node];
    required |= always;
    // The latest goes first, since an edge from it may cover earlier ones.
    for (std::uint32_t earlier = node; earlier-- > 0;) {
      if (!required.contains(earlier) || kept[node].contains(earlier)) continue;
      edges.push_back({earlier, node});
      kept[node] |= kept[earlier];
      kept[node].insert(earlier);
    }
  }
  std::sort(edges.begin(), edges.end());
  return edges;
}

/// Whether a node that is unbounded or polls has no order with some other, or only waits for
/// another to start. Those two may wait for each other, so they must stay free to run at once.
inline bool may_need_overlap(const Graph& graph, std::span<const Footprint> footprints) {
  const auto waits_for_start = [](const Edge& edge) { return edge.from_port > programmatic; };
  if (std::ranges::any_of(graph.edges, waits_for_start)) return true;
  const std::vector<NodeSet> ancestors = ancestors_of(graph.nodes.size(), graph.edges);
  for (std::uint32_t node = 0; node < footprints.size(); ++node) {
    if (!footprints[node].unbounded && !footprints[node].polls) continue;
    for (std::uint32_t other = 0; other < footprints.size(); ++other) {
      if (other != node && !ancestors[node].contains(other) && !ancestors[other].contains(node))
        return true;
    }
  }
  return false;
}

}  // namespace reprise::inline REPRISE_ABI::detail
