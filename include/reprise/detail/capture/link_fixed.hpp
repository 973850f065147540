#pragma once

// Links a trace, and accounts for the fixed memory that it leads to.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/error.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
std::string describe_node(const Graph& graph, std::uint32_t number, const Bindings<B>& bindings) {
  const Node& node = graph.nodes[number];
  const KernelOp* op = kernel_op(node);
  return text("node ", number, " (", traits_of(node).noun,
              op != nullptr ? ' ' + B::Graphs::kernel_name(bindings.kernels[op->kernel]) : "", ')');
}

/// Returns whether the graph calls the host, which no file can hold.
template <Backend B>
bool note_host_nodes(const Graph& graph, Bindings<B>& bindings) {
  const std::optional<std::uint32_t> node = first_host_node(graph);
  if (node)
    bindings.refuse_saving(describe_node(graph, *node, bindings) + " runs code of this process");
  return node.has_value();
}

/// For a word that leads to no buffer. CUDA captures a copy to or from pageable memory with no
/// complaint, and keeps the pointer.
template <Backend B, class Describe>
void refuse_pageable(Address address, Effect effect, Describe node) {
  if (effect == Effect::unknown || B::locate(address).kind != MemoryKind::unknown) return;
  throw CaptureError(
      node() + (effect == Effect::write
                    ? " reads a value to the host, into memory that is not pinned, while the "
                      "function is being captured; return it, copy it to a PinnedBuffer, or set "
                      "CompileOptions::warm_up if only the first run does that. A library call "
                      "that always does it, such as cuSOLVER's syevd, cannot be captured"
                    : " copies from host memory that is not pinned, and may be gone at the "
                      "next call; use Tensor::from_host or a PinnedBuffer, or set "
                      "CompileOptions::warm_up if only the first run does that"));
}

/// Links a trace, and adds to `fixed` the memory that its words lead to. `is_transient(address)`
/// tells memory that lasts only as long as the trace. A word that points there and is not linked is
/// stale padding.
template <Backend B, class IsTransient>
Schedule link_fixed(const Trace& trace, std::span<const Link> links, FixedMemory<B>& fixed,
                    const Bindings<B>& bindings, IsTransient is_transient) {
  std::optional<Bodies> bodies;
  if (has_bodies(trace.graph)) bodies.emplace(trace.graph);
  const auto find_buffer = [&](Word word, Address value, Effect effect) {
    if (is_transient(value)) return fixed.find(value);
    const auto node = [&] { return describe_node(trace.graph, word.node, bindings); };
    const std::uint64_t reach = traits_of(trace.graph.nodes[word.node]).reach;
    const bool in_body = bodies && (*bodies)[word.node].depth != 0;
    const std::optional<BufferOffset> place =
        fixed.resolve(value, {std::cref(node), effect, word.node, reach, in_body});
    if (!place) refuse_pageable<B>(value, effect, node);
    return place;
  };
  Schedule schedule = link(trace, links, find_buffer);
  fixed.follow_pointers(is_transient);
  return schedule;
}

}  // namespace reprise::inline REPRISE_ABI::detail
