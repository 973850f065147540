#pragma once

// Which nodes of a graph run before which others.

#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Some of a graph's nodes, as a bit for each. Sets that are combined must be of one graph.
class NodeSet {
 public:
  explicit NodeSet(std::size_t nodes) : words_((nodes + 63) / 64) {}

  void insert(std::uint32_t node) { words_[node / 64] |= std::uint64_t{1} << node % 64; }

  [[nodiscard]] bool contains(std::uint32_t node) const {
    return (words_[node / 64] >> node % 64 & 1) != 0;
  }

  NodeSet& operator|=(const NodeSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }

  NodeSet& operator&=(const NodeSet& other) {
    for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
    return *this;
  }

 private:
  std::vector<std::uint64_t> words_;
};

/// For each node, all those that it waits for, directly or not. The edges are as in a `Graph`.
inline std::vector<NodeSet> ancestors_of(std::size_t nodes, std::span<const Edge> edges) {
  std::vector<NodeSet> ancestors(nodes, NodeSet(nodes));
  for (const Edge& edge : edges) {
    ancestors[edge.to] |= ancestors[edge.from];
    ancestors[edge.to].insert(edge.from);
  }
  return ancestors;
}

/// The most nodes on one path.
inline std::uint32_t critical_path(const Graph& graph) {
  if (graph.nodes.empty()) return 0;
  std::vector<std::uint32_t> ending_at(graph.nodes.size(), 1);
  for (const Edge& edge : graph.edges)
    ending_at[edge.to] = std::max(ending_at[edge.to], ending_at[edge.from] + 1);
  return *std::max_element(ending_at.begin(), ending_at.end());
}

}  // namespace reprise::inline REPRISE_ABI::detail
