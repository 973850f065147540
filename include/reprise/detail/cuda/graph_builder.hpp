#pragma once

// Builds a CUDA graph from plain data.

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/program/graph.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// A kernel node's `CUDA_KERNEL_NODE_PARAMS`. It points into `params`, which must outlive it, and
/// into itself, so it cannot be copied.
class KernelLaunch {
 public:
  KernelLaunch(CUfunction function, const KernelOp& op, const Bytes& params)
      : bytes_(params.size()) {
    launch_.func = function;
    launch_.gridDimX = op.grid[0];
    launch_.gridDimY = op.grid[1];
    launch_.gridDimZ = op.grid[2];
    launch_.blockDimX = op.block[0];
    launch_.blockDimY = op.block[1];
    launch_.blockDimZ = op.block[2];
    launch_.sharedMemBytes = op.shared_bytes;
    if (params.empty()) return;
    auto* flat = const_cast<std::byte*>(params.data());  // NOLINT(*-const-cast): only read
    if (has_attribute(op, "cooperative")) {              // these refuse `extra`
      for (const Range& parameter : parameter_layout(function)) {
        if (parameter.end() > bytes_) throw FormatError("a kernel node has too few parameters");
        separate_.push_back(flat + parameter.base);
      }
      launch_.kernelParams = separate_.data();
    } else {
      extra_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, flat, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_,
                CU_LAUNCH_PARAM_END};
      launch_.extra = extra_.data();
    }
  }
  KernelLaunch(const KernelLaunch&) = delete;
  KernelLaunch& operator=(const KernelLaunch&) = delete;

  [[nodiscard]] const CUDA_KERNEL_NODE_PARAMS* get() const noexcept { return &launch_; }

 private:
  CUDA_KERNEL_NODE_PARAMS launch_{};
  std::size_t bytes_;
  std::array<void*, 5> extra_{};
  std::vector<void*> separate_;
};

inline CUDA_MEMCPY3D native(const CopyOp& op, const Bytes& params) {
  CUDA_MEMCPY3D copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): set next
  copy.dstMemoryType = copy.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.dstDevice = read_at(params, 0);
  copy.dstPitch = op.target_pitch;
  copy.dstHeight = op.target_rows;
  copy.srcDevice = read_at(params, 8);
  copy.srcPitch = op.source_pitch;
  copy.srcHeight = op.source_rows;
  copy.WidthInBytes = op.width;
  copy.Height = op.height;
  copy.Depth = op.depth;
  return copy;
}

inline CUDA_MEMSET_NODE_PARAMS native(const FillOp& op, const Bytes& params) {
  const std::uint64_t mask = (std::uint64_t{1} << (8 * op.element_bytes)) - 1;
  return {read_at(params, 0), op.pitch, static_cast<unsigned>(read_at(params, 8) & mask),
          op.element_bytes,   op.width, op.height};
}

inline std::shared_ptr<CUgraph_st> owned(CUgraph graph) {
  return {graph, [](CUgraph doomed) {
            if (!Process::forked()) driver().cuGraphDestroy(doomed);
          }};
}

/// A CUDA graph in the current context, and the handle of each node.
struct NativeGraph {
  NativeGraph(const Graph& graph, std::span<const KernelHandle> kernels) {
    CUgraph created = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuGraphCreate, &created, 0);
    handle = owned(created);
    nodes.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) nodes.push_back(add(node, kernels));
    // Edges are added one at a time: a bulk call gives every edge the data of the first.
    for (const Edge& edge : graph.edges) {
      const CUgraphEdgeData data{edge.from_port, edge.to_port, edge.type, {}};
      REPRISE_DETAIL_DRIVER_CALL(cuGraphAddDependencies, created, &nodes[edge.from],
                                 &nodes[edge.to], &data, 1);
    }
  }

  std::shared_ptr<CUgraph_st> handle;
  std::vector<CUgraphNode> nodes;
  bool has_priorities = false;

 private:
  CUgraphNode add(const Node& node, std::span<const KernelHandle> kernels) {
    CUgraph graph = handle.get();
    CUgraphNode added = nullptr;
    visit_op(
        node,
        [&](const EmptyOp&) {
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddEmptyNode, &added, graph, nullptr, 0);
        },
        [&](const KernelOp& op) { added = add_kernel(op, node.params, kernels); },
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
        [&](const HostOp&) {
          const CUDA_HOST_NODE_PARAMS params{read_at<CUhostFn>(node.params, 0),
                                             read_at<void*>(node.params, 8)};
          REPRISE_DETAIL_DRIVER_CALL(cuGraphAddHostNode, &added, graph, nullptr, 0, &params);
        });
    return added;
  }

  CUgraphNode add_kernel(const KernelOp& op, const Bytes& params,
                         std::span<const KernelHandle> kernels) {
    CUfunction function = function_of(kernels[op.kernel]);
    // A library may set the kernel's shared memory limit for each launch, and so may have lowered
    // it since this node was captured.
    allow_shared_bytes(function, op.shared_bytes);
    const KernelLaunch launch(function, op, params);
    CUgraphNode added = nullptr;
    const CUresult status =
        driver().cuGraphAddKernelNode(&added, handle.get(), nullptr, 0, launch.get());
    if (status != CUDA_SUCCESS) check(status, "adding a node for " + kernel_name(function));
    write_attributes(added, op.attributes);
    has_priorities = has_priorities || has_attribute(op, "priority");
    return added;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
