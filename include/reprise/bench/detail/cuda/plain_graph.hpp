#pragma once

#include <reprise/detail/cuda/check.hpp>

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct DestroyGraph {
  void operator()(cudaGraph_t graph) const noexcept { ignore(cudaGraphDestroy(graph)); }
  void operator()(cudaGraphExec_t exec) const noexcept { ignore(cudaGraphExecDestroy(exec)); }
};

using UniqueGraph = std::unique_ptr<CUgraph_st, DestroyGraph>;
using UniqueGraphExec = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

/// A capture that is replayed just as CUDA made it. Unlike an executable's, it is never read or
/// patched, so it may hold any kind of node.
class PlainGraph {
 public:
  static void begin_capture(cudaStream_t stream) {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
  }

  /// Ends a capture, broken or not, and keeps nothing.
  static void abandon_capture(cudaStream_t stream) noexcept {
    cudaGraph_t graph = nullptr;
    ignore(cudaStreamEndCapture(stream, &graph));
    if (graph != nullptr) ignore(cudaGraphDestroy(graph));
  }

  /// Ends the capture, even if it throws, and instantiates the graph.
  explicit PlainGraph(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
    graph_.reset(graph);
    check(cudaGraphGetNodes(graph, nullptr, &nodes_), "cudaGraphGetNodes");
    if (empty()) return;
    cudaGraphExec_t exec = nullptr;
    check(cudaGraphInstantiateWithFlags(&exec, graph, 0), "cudaGraphInstantiateWithFlags");
    exec_.reset(exec);
  }

  [[nodiscard]] bool empty() const noexcept { return nodes_ == 0; }

  void upload(cudaStream_t stream) {
    if (exec_) check(cudaGraphUpload(exec_.get(), stream), "cudaGraphUpload");
  }

  void launch(cudaStream_t stream) {
    if (exec_) check(cudaGraphLaunch(exec_.get(), stream), "cudaGraphLaunch");
  }

 private:
  UniqueGraph graph_;
  UniqueGraphExec exec_;
  std::size_t nodes_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
