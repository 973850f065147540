#pragma once

// Makes a graph's edges programmatic, just before it is instantiated. Files never hold the result.

#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/graph_chains.hpp>
#include <reprise/detail/program/tuning.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// An edge becomes programmatic only together with its target, which becomes a copy that waits
/// before it touches memory or exits. Those copies are added to `kernels`.
inline void launch_early(Graph& graph, const Tuning& tuning, const PatchedKernels& patched,
                         std::vector<KernelHandle>& kernels) {
  if (!tuning.early_launch || patched.empty()) return;
  const auto is_plain_kernel = [&](std::uint32_t node) {
    const KernelOp* op = kernel_op(graph.nodes[node]);
    return op != nullptr && !has_attribute(*op, "cooperative");
  };
  const auto copy_for = [&](std::uint32_t node) -> KernelHandle {
    const std::uint32_t kernel = kernel_op(graph.nodes[node])->kernel;
    const auto found = patched.find({kernels[kernel], tuning.trigger_of(kernel)});
    return found == patched.end() ? nullptr : found->second;
  };
  std::vector<KernelHandle> copies(graph.nodes.size());
  for (const std::size_t i : edges_along_chains(graph)) {
    Edge& edge = graph.edges[i];
    if (!is_plain_kernel(edge.from) || !is_plain_kernel(edge.to)) continue;
    copies[edge.to] = copy_for(edge.to);
    if (copies[edge.to] == nullptr) continue;
    edge.from_port = edge.type = programmatic;
    if (tuning.trigger_of(kernel_op(graph.nodes[edge.from])->kernel) != Trigger::at_end)
      copies[edge.from] = copy_for(edge.from);
  }
  for (std::size_t node = 0; node < copies.size(); ++node) {
    if (copies[node] != nullptr)
      kernel_op(graph.nodes[node])->kernel = intern(kernels, copies[node]);
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
