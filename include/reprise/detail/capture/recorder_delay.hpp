#pragma once

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/tuning.hpp>

#include <algorithm>
#include <chrono>

namespace reprise::inline REPRISE_ABI::detail {

/// How much longer a graph takes beside a recorder than in a program that only loads it.
///
/// CUDA has a faster way to run a graph that is one chain, and a recorder turns that off. Each
/// kernel then starts a little later, unless the one before it has an early trigger. Tuning always
/// has a recorder, so without this it would choose early triggers and branches that only lose.
inline std::chrono::nanoseconds recorder_delay(const Graph& graph, const Tuning& tuning) {
  constexpr std::chrono::nanoseconds each{170};  // on an H100, for chains of 39 to 309 kernels
  const auto joins_neighbours = [](const Edge& edge) { return edge.to == edge.from + 1; };
  if (has_bodies(graph) || graph.edges.size() + 1 != graph.nodes.size() ||
      !std::ranges::all_of(graph.edges, joins_neighbours))
    return {};

  return each * std::ranges::count_if(graph.edges, [&](const Edge& edge) {
           const KernelOp* from = kernel_op(graph.nodes[edge.from]);
           return from != nullptr && edge.type != programmatic &&
                  tuning.trigger_of(from->kernel) == Trigger::at_end;
         });
}

}  // namespace reprise::inline REPRISE_ABI::detail
