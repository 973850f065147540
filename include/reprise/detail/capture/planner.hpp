#pragma once

// Turns a trace into a plan whose fixed memory is accounted for.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>

namespace reprise::detail {

template <Backend B>
std::string describe_node(const Graph& graph, std::uint32_t number, const Bindings<B>& bindings) {
  const auto& op = graph.nodes[number].op;
  if (const auto* kernel = std::get_if<KernelOp>(&op)) {
    return text("node ", number, " (the kernel ",
                B::Graphs::kernel_name(bindings.kernels[kernel->kernel]), ')');
  }
  if (std::holds_alternative<HostOp>(op)) return text("node ", number, " (a host callback)");
  return text("node ", number, std::holds_alternative<CopyOp>(op) ? " (a copy)" : " (a memset)");
}

/// Returns whether the graph calls the host, which no file can hold.
template <Backend B>
bool note_host_nodes(const Graph& graph, Bindings<B>& bindings) {
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    if (!std::holds_alternative<HostOp>(graph.nodes[n].op)) continue;
    bindings.refuse_saving(describe_node(graph, n, bindings) + " runs code of this process");
    return true;
  }
  return false;
}

/// Plans a trace, and adds to `fixed` the memory that its words lead to. `passing(address)` tells
/// memory that only lasts as long as the trace, where a word that is not linked is stale padding.
template <Backend B, class Passing>
Plan plan_trace(const Trace& trace, std::span<const Link> links, FixedMemory<B>& fixed,
                const Bindings<B>& bindings, Passing passing) {
  Plan plan = make_plan(trace, links, [&](Word word, Address value) -> std::optional<BufferOffset> {
    if (passing(value)) return fixed.known(value);
    const auto node = [&] { return describe_node(trace.graph, word.node, bindings); };
    const auto place = fixed.find(value, node);
    // CUDA captures a copy to or from pageable memory with no complaint, and keeps the pointer.
    if (!place && std::holds_alternative<CopyOp>(trace.graph.nodes[word.node].op) &&
        B::locate(value).kind == MemoryKind::unknown) {
      throw CaptureError(
          node() + (word.offset == 0
                        ? " reads a value to the host, into memory that is not pinned; return it, "
                          "or copy it to a PinnedBuffer"
                        : " copies from host memory that is not pinned, and may be gone at the "
                          "next call; use Tensor::from_host, or a PinnedBuffer"));
    }
    return place;
  });
  fixed.follow_pointers(passing);
  return plan;
}

}  // namespace reprise::detail
