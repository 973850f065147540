#pragma once

// The check that follows every pass.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/schedule.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Two nodes that use one allocation, which at least one of them may write.
struct Conflict {
  std::uint32_t first = 0;
  std::uint32_t second = 0;
  std::uint32_t allocation = 0;
  bool operator==(const Conflict&) const = default;
};

/// For each node, the union of the bits of all the nodes that it waits for, directly or not.
inline std::vector<std::uint64_t> bits_upstream(const Graph& graph,
                                                std::span<const std::uint64_t> bits) {
  std::vector<std::uint64_t> upstream(graph.nodes.size());
  for (const Edge& edge : graph.edges) upstream[edge.to] |= upstream[edge.from] | bits[edge.from];
  return upstream;
}

/// A conflict in `after` whose nodes have lost the order that they had in `before`, or of which one
/// is new and has no order with the other. Nodes that were parallel before may stay so: two kernels
/// can write different rows of one tensor.
inline std::optional<Conflict> find_unordered(const Schedule& before, const Schedule& after) {
  const auto count = static_cast<std::uint32_t>(after.graph.nodes.size());
  std::unordered_map<std::uint32_t, std::uint32_t> by_origin;
  for (std::uint32_t n = 0; n < before.origins.size(); ++n) by_origin[before.origins[n]] = n;
  std::vector<std::optional<std::uint32_t>> old_number(count);
  for (std::uint32_t n = 0; n < count; ++n) {
    if (after.origins[n] != Schedule::added) old_number[n] = by_origin.at(after.origins[n]);
  }

  // Each round takes 64 nodes as a conflict's first, with a bit for each.
  for (std::uint32_t start = 0; start < count; start += 64) {
    std::vector<std::uint64_t> bits(count);
    std::vector<std::uint64_t> old_bits(before.graph.nodes.size());
    std::uint64_t new_nodes = 0;
    for (std::uint32_t n = start; n < std::min(start + 64, count); ++n) {
      bits[n] = std::uint64_t{1} << (n - start);
      (old_number[n] ? old_bits[*old_number[n]] : new_nodes) |= bits[n];
    }
    std::vector<std::uint64_t> users(after.allocations.size());
    std::vector<std::uint64_t> writers(after.allocations.size());
    for (const Use& use : after.uses) {
      users[use.allocation] |= bits[use.word.node];
      if (use.effect != Effect::read) writers[use.allocation] |= bits[use.word.node];
    }

    const auto awaited = bits_upstream(after.graph, bits);
    const auto once_awaited = bits_upstream(before.graph, old_bits);
    for (const Use& use : after.uses) {
      const std::uint32_t node = use.word.node;
      // Nodes are numbered in an order in which they can run.
      const std::uint64_t earlier = node < start ? 0 : bits[node] - 1;
      const std::uint64_t required =
          old_number[node] ? once_awaited[*old_number[node]] | (new_nodes & earlier) : earlier;
      const auto& rivals = use.effect == Effect::read ? writers : users;
      if (const std::uint64_t lost = rivals[use.allocation] & required & ~awaited[node]) {
        return Conflict{start + static_cast<std::uint32_t>(std::countr_zero(lost)), node,
                        use.allocation};
      }
    }
  }
  return std::nullopt;
}

/// Runs a function from `Schedule` to `Schedule`, and throws unless it kept conflicts in order.
template <std::invocable<const Schedule&> Pass>
Schedule run_pass(const char* name, Pass pass, const Schedule& before) {
  Schedule after = pass(before);
  if (const std::optional<Conflict> conflict = find_unordered(before, after)) {
    throw Error(text("the pass '", name, "' left nodes ", conflict->first, " and ",
                     conflict->second,
                     " unordered, though they use the same memory; this is a fault in reprise"));
  }
  return after;
}

}  // namespace reprise::inline REPRISE_ABI::detail
