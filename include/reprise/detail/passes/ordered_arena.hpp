#pragma once

// The arena of a schedule that has a new order. The captured lifetimes no longer say which
// temporaries may share memory, so the edges must.

#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/passes/reorder.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/precedence.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// For each temporary, the nodes that may touch it.
using TemporaryUsers = std::vector<std::vector<std::uint32_t>>;

/// For each node, a time on the clock of `Lifetime` that had come when the node was captured.
inline std::vector<std::uint64_t> times_of_capture(const Schedule& captured) {
  std::vector<std::uint64_t> times(captured.graph.nodes.size());
  for (const Use& use : captured.uses) {
    const std::uint64_t born = captured.allocations[use.allocation].lifetime.born;
    times[use.word.node] = std::max(times[use.word.node], born);
  }
  for (const Edge& edge : captured.graph.edges)
    times[edge.to] = std::max(times[edge.to], times[edge.from]);
  return times;
}

/// `temporaries` are from `number_temporaries(captured)`. An unbounded node counts as a user of
/// each that may have been alive when it was captured, unless no node could have had the address
/// yet.
inline TemporaryUsers users_of(std::span<const Allocation> temporaries, const Schedule& captured,
                               std::span<const Footprint> footprints) {
  const Bodies bodies(captured.graph);
  TemporaryUsers direct(temporaries.size());
  for (const Use& use : captured.uses) {
    const Allocation& allocation = captured.allocations[use.allocation];
    if (allocation.source != Source::arena) continue;
    std::vector<std::uint32_t>& nodes = direct[allocation.index];
    nodes.push_back(use.word.node);
    if (bodies[use.word.node].depth <= allocation.lifetime.depth) continue;
    // It was made outside this body, and so may carry values from each turn to the next.
    const std::uint32_t around = bodies.statement_of(use.word.node, allocation.lifetime.depth);
    nodes.insert(nodes.end(), {around, bodies[around].last});
  }
  if (std::ranges::none_of(footprints, &Footprint::unbounded)) return direct;

  const std::vector<NodeSet> ancestors = ancestors_of(footprints.size(), captured.graph.edges);
  const std::vector<std::uint64_t> times = times_of_capture(captured);
  TemporaryUsers users = direct;
  for (std::uint32_t node = 0; node < footprints.size(); ++node) {
    if (!footprints[node].unbounded) continue;
    const auto follows = [&](std::uint32_t user) { return ancestors[user].contains(node); };
    for (std::size_t i = 0; i < temporaries.size(); ++i) {
      if (temporaries[i].lifetime.died > times[node] && !std::ranges::all_of(direct[i], follows))
        users[i].push_back(node);
    }
  }
  return users;
}

/// Two temporaries may share memory if all the users of one run before all those of the other.
inline Arena pack_in_order(std::span<const Allocation> temporaries, const TemporaryUsers& users,
                           const NodeOrder& order) {
  const std::vector<NodeSet> ancestors = ancestors_of(order.numbers.size(), order.edges);
  std::vector<NodeSet> ended_before;
  ended_before.reserve(users.size());
  for (const std::vector<std::uint32_t>& nodes : users) {
    NodeSet& ended = ended_before.emplace_back(ancestors[order.numbers[nodes.front()]]);
    for (const std::uint32_t node : nodes) ended &= ancestors[order.numbers[node]];
  }
  return pack_tightly(temporaries, [&](std::size_t first, std::size_t second) {
    return std::all_of(users[first].begin(), users[first].end(), [&](std::uint32_t node) {
      return ended_before[second].contains(order.numbers[node]);
    });
  });
}

}  // namespace reprise::inline REPRISE_ABI::detail
