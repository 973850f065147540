#pragma once

// The pass for memory whose pointers cannot all be found, and so cannot be patched.

#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Keeps an allocation at the address that it had when it was captured, which is in a buffer.
struct Anchor {
  std::uint32_t allocation = 0;
  BufferOffset home{};
  bool in_place = false;  ///< It is an input that calls write to.
};

/// Adds a node that all others follow, as number 0.
inline void put_first(Schedule& schedule, const Node& node) {
  Graph& graph = schedule.graph;
  graph.nodes.insert(graph.nodes.begin(), node);
  schedule.origins.insert(schedule.origins.begin(), Schedule::added);
  for (Use& use : schedule.uses) ++use.word.node;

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
inline std::uint32_t put_last(Schedule& schedule, const Node& node) {
  Graph& graph = schedule.graph;
  const auto last = static_cast<std::uint32_t>(graph.nodes.size());
  graph.nodes.push_back(node);
  schedule.origins.push_back(Schedule::added);

  std::vector<bool> awaited(last);
  for (const Edge& edge : graph.edges) {
    // Only a full dependency counts: a programmatic edge lets its target end before its source.
    if (edge == Edge{edge.from, edge.to}) awaited[edge.from] = true;
  }
  for (std::uint32_t n = 0; n < last; ++n) {
    if (!awaited[n]) graph.edges.push_back({n, last});
  }
  std::ranges::sort(graph.edges);
  return last;
}

/// Points every use of each anchored allocation at its home. For an argument, it also adds the
/// copies between the home and the caller's tensor, which are then the argument's only uses.
inline Schedule anchored(Schedule schedule, std::span<const Anchor> anchors) {
  std::map<std::uint32_t, std::uint32_t> allocation_of_buffer;
  for (std::uint32_t i = 0; i < schedule.allocations.size(); ++i) {
    const Allocation& allocation = schedule.allocations[i];
    if (allocation.source == Source::buffer) allocation_of_buffer[allocation.index] = i;
  }
  std::vector<const Anchor*> anchor_of(schedule.allocations.size());
  for (const Anchor& anchor : anchors) {
    anchor_of[anchor.allocation] = &anchor;
    const auto [known, is_new] = allocation_of_buffer.try_emplace(anchor.home.buffer);
    if (is_new) known->second = schedule.add({Source::buffer, anchor.home.buffer});
  }
  for (Use& use : schedule.uses) {
    const Anchor* anchor = anchor_of[use.allocation];
    if (anchor == nullptr) continue;
    use.allocation = allocation_of_buffer[anchor->home.buffer];
    use.offset += anchor->home.offset;
  }

  for (const Anchor& anchor : anchors) {
    const Allocation argument = schedule.allocations[anchor.allocation];
    if (argument.source == Source::arena || argument.bytes == 0) continue;
    const Node copy{CopyOp{argument.bytes}, two_words(0, 0)};
    const std::uint32_t home = allocation_of_buffer[anchor.home.buffer];
    if (argument.source == Source::input) {
      put_first(schedule, copy);
      schedule.uses.push_back({{0, 0}, home, anchor.home.offset, Effect::write});
      schedule.uses.push_back({{0, 8}, anchor.allocation, 0, Effect::read});
    }
    if (argument.source == Source::output || anchor.in_place) {
      const std::uint32_t last = put_last(schedule, copy);
      schedule.uses.push_back({{last, 0}, anchor.allocation, 0, Effect::write});
      schedule.uses.push_back({{last, 8}, home, anchor.home.offset, Effect::read});
    }
  }
  std::ranges::sort(schedule.uses, {}, &Use::word);
  return schedule;
}

}  // namespace reprise::inline REPRISE_ABI::detail
