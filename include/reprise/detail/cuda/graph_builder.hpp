#pragma once

// Builds a CUDA graph from plain data.

#include <reprise/detail/cuda/decision.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/cuda/node_params.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

inline std::shared_ptr<CUgraph_st> owned(CUgraph graph) {
  return {graph, [](CUgraph doomed) {
            if (!Process::forked()) driver().cuGraphDestroy(doomed);
          }};
}

/// CUDA frees an instance once its queued launches have run.
struct DestroyExec {
  void operator()(CUgraphExec exec) const noexcept {
    if (Process::forked()) return;
    const RelaxedCaptureMode relaxed;
    driver().cuGraphExecDestroy(exec);
  }
};
using UniqueExec = std::unique_ptr<CUgraphExec_st, DestroyExec>;

/// How a CUDA graph holds loops and branches.
enum class Markers : std::uint8_t {
  as_conditions,  ///< As conditional nodes, which run. Such a graph cannot be a child or be read.
  as_kernels,     ///< As kernels that do nothing, which `GraphReader` turns back into markers.
};

/// A CUDA graph in the current context, and the handle of each node.
class NativeGraph {
 public:
  /// With no `host`, it makes a graph of its own.
  NativeGraph(const Graph& graph, std::span<const KernelHandle> kernels,
              Markers markers = Markers::as_conditions, CUgraph host = nullptr)
      : bodies_(graph), conditional_(markers == Markers::as_conditions), top_(host) {
    if (host == nullptr) {
      REPRISE_DETAIL_DRIVER_CALL(cuGraphCreate, &top_, 0);
      handle = owned(top_);
    }
    nodes.reserve(graph.nodes.size());
    for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) nodes.push_back(add(graph, n, kernels));
    std::vector<std::uint32_t> waits(graph.nodes.size());
    for (const Edge& edge : graph.edges) ++waits[edge.to];
    // Edges are added one at a time: a bulk call gives every edge the data of the first.
    for (const Edge& edge : graph.edges) connect(graph, edge, waits[edge.to] == 1);
  }

  /// The node that has ended once this one, and all of its statement, has.
  [[nodiscard]] CUgraphNode end_of(std::uint32_t node) const {
    const auto statement = conditionals_.find(bodies_[node].first);
    return statement == conditionals_.end() ? nodes[node] : statement->second;
  }

  std::shared_ptr<CUgraph_st> handle;
  std::vector<CUgraphNode> nodes;  ///< For a marker, its decision, or null if it takes none.
  std::map<std::uint32_t, Decision> decisions;  ///< By marker.
  bool has_priorities = false;

 private:
  [[nodiscard]] CUgraph graph_around(std::uint32_t node) const {
    const std::uint32_t body = bodies_[node].body;
    return conditional_ && body != Bodies::none ? graph_of_body_.at(body) : top_;
  }

  void connect(const Graph& graph, Edge edge, bool is_only_wait) {
    // A body starts and ends with its graph.
    if (conditional_ && (bodies_[edge.from].next != Bodies::none || nodes[edge.to] == nullptr))
      return;
    const bool ends_turn = conditional_ && bodies_[edge.to].first != edge.to;
    const KernelOp* last = kernel_op(graph.nodes[edge.from]);
    if (ends_turn && is_only_wait && last != nullptr && !has_attribute(*last, "cooperative") &&
        Decision::waits())
      edge.from_port = edge.type = programmatic;  // which saves most of a microsecond in each turn
    const CUgraphEdgeData data{edge.from_port, edge.to_port, edge.type, {}};
    CUgraphNode from = end_of(edge.from);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphAddDependencies, graph_around(edge.from), &from,
                               &nodes[edge.to], &data, 1);
  }

  CUgraphNode add_decision(CUgraph graph, std::uint32_t n, const Node& marker,
                           std::uint32_t max_turns, CUgraphConditionalHandle condition) {
    CUgraphNode added = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(
        cuGraphAddKernelNode, &added, graph, nullptr, 0,
        decisions.try_emplace(n, marker, max_turns, condition).first->second.get());
    return added;
  }

  /// A statement becomes a decision and a conditional node. A loop's body ends with another
  /// decision.
  CUgraphNode add_marker(const Graph& whole, std::uint32_t n, const ControlOp& op) {
    const Node& marker = whole.nodes[n];
    const Bodies::Place& place = bodies_[n];
    CUgraph graph = graph_around(n);
    if (!conditional_) return add_decision(graph, n, marker, op.max_turns, 0);
    if (op.kind == Control::repeat) {
      return add_decision(graph_of_body_.at(place.first), n, marker,
                          control_op(whole.nodes[place.first])->max_turns,
                          decisions.at(place.first).condition());
    }
    if (place.first != n) return nullptr;

    CUgraphNodeParams params{};
    params.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    CUDA_CONDITIONAL_NODE_PARAMS& conditional = params.conditional;
    conditional.type = op.kind == Control::loop ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF;
    conditional.size = place.next == place.last ? 1 : 2;
    conditional.ctx = current_context();
    REPRISE_DETAIL_DRIVER_CALL(cuGraphConditionalHandleCreate, &conditional.handle, graph,
                               conditional.ctx, 0, 0);
    CUgraphNode decision = add_decision(graph, n, marker, op.max_turns, conditional.handle);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphAddNode, &conditionals_[n], graph, &decision, nullptr, 1,
                               &params);
    graph_of_body_[n] = conditional.phGraph_out[0];
    if (conditional.size == 2) graph_of_body_[place.next] = conditional.phGraph_out[1];
    return decision;
  }

  CUgraphNode add(const Graph& whole, std::uint32_t n, std::span<const KernelHandle> kernels) {
    const Node& node = whole.nodes[n];
    CUgraph graph = graph_around(n);
    CUgraphNode added = nullptr;
    visit_op(
        node,
        [&](const EmptyOp&) {
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddEmptyNode, &added, graph, nullptr, 0);
        },
        [&](const KernelOp& op) { added = add_kernel(graph, op, node.params, kernels); },
        [&](const CopyOp& op) {
          const auto params = native(op, node.params);
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddMemcpyNode, &added, graph, nullptr, 0, &params,
                                     current_context());
        },
        [&](const FillOp& op) {
          const auto params = native(op, node.params);
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddMemsetNode, &added, graph, nullptr, 0, &params,
                                     current_context());
        },
        [&](const ControlOp& op) { added = add_marker(whole, n, op); },
        [&](const HostOp&) {
          const CUDA_HOST_NODE_PARAMS params{read_at<CUhostFn>(node.params, 0),
                                             read_at<void*>(node.params, 8)};
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddHostNode, &added, graph, nullptr, 0, &params);
        });
    return added;
  }

  CUgraphNode add_kernel(CUgraph graph, const KernelOp& op, const Bytes& params,
                         std::span<const KernelHandle> kernels) {
    CUfunction function = function_of(kernels[op.kernel]);
    // A library may set the kernel's shared memory limit for each launch, and so may have lowered
    // it since this node was captured.
    if (!has_attribute(op, "shared_memory_mode")) allow_shared_bytes(function, op.shared_bytes);
    const KernelLaunch launch(function, op, params);
    CUgraphNode added = nullptr;
    const CUresult status = driver().cuGraphAddKernelNode(&added, graph, nullptr, 0, launch.get());
    if (status != CUDA_SUCCESS) check(status, "adding a node for " + kernel_name(function));
    write_attributes(added, op.attributes);
    has_priorities = has_priorities || has_attribute(op, "priority");
    return added;
  }

  Bodies bodies_;
  bool conditional_;
  CUgraph top_;
  std::map<std::uint32_t, CUgraphNode> conditionals_;  // by their statement's first marker
  std::map<std::uint32_t, CUgraph> graph_of_body_;     // by the marker that opens it
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
