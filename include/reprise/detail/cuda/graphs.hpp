#pragma once

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/base/threads.hpp>
#include <reprise/detail/cuda/backend.hpp>
#include <reprise/detail/cuda/captures.hpp>
#include <reprise/detail/cuda/comparer.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/graph_builder.hpp>
#include <reprise/detail/cuda/graph_reader.hpp>
#include <reprise/detail/cuda/kernel_code.hpp>
#include <reprise/detail/cuda/limits.hpp>
#include <reprise/detail/cuda/node_times.hpp>
#include <reprise/detail/cuda/observations.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct Graphs : KernelCode, Comparer, Limits, NodeTimes {
  using EscapeWatch = cuda::EscapeWatch;

  /// Thread-local mode leaves other threads free to allocate, copy and load modules.
  static void begin_capture(cudaStream_t stream) {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
  }

  static CUgraph begin_salvageable_capture(cudaStream_t stream, bool relaxed) {
    const auto mode = relaxed ? cudaStreamCaptureModeRelaxed : cudaStreamCaptureModeThreadLocal;
    check(cudaStreamBeginCapture(stream, mode), "cudaStreamBeginCapture");
    return Frontier(stream).graph;
  }

  /// CUDA gives no graph for a broken capture, but one that was asked for earlier stays readable.
  static Capture salvage(CUgraph graph) {
    const RelaxedCaptureMode relaxed;
    return GraphReader::read(graph, nullptr);
  }

  static bool is_from_library(Address allocation) {
    return LibraryAllocations::instance().has(allocation, Memory::locate(allocation).id);
  }

  /// cuBLAS passes the addresses of `alpha` and `beta` on the caller's stack beside their values.
  static bool is_dead_address(Address word) {
    thread_local const Range stack = own_stack();
    return stack.contains(word);
  }

  static Capture end_capture(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream, &graph), "cudaStreamEndCapture");
    return GraphReader::read(graph, owned(graph));
  }

  /// Reads a graph that the caller still owns. A clone keeps the graph's user objects alive, but
  /// CUDA cannot clone a graph with allocation nodes.
  static Capture read(cudaGraph_t graph) {
    CUgraph clone = nullptr;
    const bool cloned = driver().cuGraphClone(&clone, graph) == CUDA_SUCCESS;
    return GraphReader::read(graph, cloned ? owned(clone) : nullptr);
  }

  /// Runs a graph of the caller's itself, and waits. Returns false if CUDA will not instantiate it:
  /// one that allocates can have only one instance, and the caller may hold that.
  static bool run_original(cudaGraph_t graph, cudaStream_t stream) {
    CUgraphExec exec = nullptr;
    if (driver().cuGraphInstantiateWithFlags(&exec, graph, 0) != CUDA_SUCCESS) return false;
    const UniqueExec owner(exec);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphLaunch, exec, stream);
    check(cudaStreamSynchronize(stream), "running the graph");
    return true;
  }

  static void add_to_capture(cudaStream_t stream, const Graph& graph,
                             std::span<const KernelHandle> kernels, Capturer capturer) {
    const RelaxedCaptureMode relaxed;
    const Frontier frontier(stream);
    std::vector<CUgraphNode> last(1);
    if (capturer == Capturer::reprise || !has_bodies(graph)) {
      const NativeGraph child(graph, kernels, Markers::as_kernels);
      REPRISE_DETAIL_DRIVER_CALL(cuGraphAddChildGraphNode, last.data(), frontier.graph,
                                 frontier.nodes, frontier.count, child.handle.get());
    } else {
      last = splice(graph, kernels, frontier);
    }
    REPRISE_DETAIL_DRIVER_CALL(cuStreamUpdateCaptureDependencies, stream, last.data(), nullptr,
                               last.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  }

  static void add_marker(cudaStream_t stream, const Node& marker) {
    const Decision decision(marker, control_op(marker)->max_turns, 0);
    REPRISE_DETAIL_DRIVER_CALL(cuLaunchKernel, decision.get()->func, 1, 1, 1, 1, 1, 1, 0, stream,
                               decision.get()->kernelParams, nullptr);
  }

  /// A graph that is ready to launch. A patch does not touch launches already queued.
  class Instance {
   public:
    Instance(const Graph& graph, std::span<const KernelHandle> kernels)
        : graph_(graph, kernels),
          patched_(graph.nodes.size()),
          kernels_(kernels),
          context_(current_context()) {
      const RelaxedCaptureMode relaxed;
      // Without the flag, nodes run at the priority of the stream that launches them.
      const unsigned flags =
          graph_.has_priorities ? unsigned{CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY} : 0U;
      CUgraphExec exec = nullptr;
      REPRISE_DETAIL_DRIVER_CALL(cuGraphInstantiateWithFlags, &exec, graph_.handle.get(), flags);
      exec_.reset(exec);
    }

    /// CUDA requires this before the first patch.
    void upload(cudaStream_t stream) {
      const RelaxedCaptureMode relaxed;
      REPRISE_DETAIL_DRIVER_CALL(cuGraphUpload, exec_.get(), stream);
    }

    bool patch(std::size_t number, const Node& node) {
      const KernelLaunch* launch = patched_[number].get();
      return launch != nullptr ? set(number, *launch) : describe_and_set(number, node);
    }

    [[gnu::always_inline]] void launch(cudaStream_t stream) {
      REPRISE_DETAIL_DRIVER_CALL(cuGraphLaunch, exec_.get(), stream);
    }

   private:
    bool set(std::size_t number, const KernelLaunch& launch) {
      return driver().cuGraphExecKernelNodeSetParams(exec_.get(), graph_.nodes[number],
                                                     launch.get()) == CUDA_SUCCESS;
    }

    [[gnu::noinline]] bool describe_and_set(std::size_t number, const Node& node) {
      const Driver& cu = driver();
      CUgraphNode handle = graph_.nodes[number];
      return visit_op(
          node, [](const EmptyOp&) { return false; },
          [&](const KernelOp& op) {
            patched_[number] =
                std::make_unique<KernelLaunch>(function_of(kernels_[op.kernel]), op, node.params);
            return set(number, *patched_[number]);
          },
          [&](const CopyOp& op) {
            const auto params = native(op, node.params);
            return cu.cuGraphExecMemcpyNodeSetParams(exec_.get(), handle, &params, context_) ==
                   CUDA_SUCCESS;
          },
          [&](const FillOp& op) {
            const auto params = native(op, node.params);
            return cu.cuGraphExecMemsetNodeSetParams(exec_.get(), handle, &params, context_) ==
                   CUDA_SUCCESS;
          },
          [&](const ControlOp&) {
            Decision& decision = graph_.decisions.at(static_cast<std::uint32_t>(number));
            decision.set_addresses(node);
            return cu.cuGraphExecKernelNodeSetParams(exec_.get(), handle, decision.get()) ==
                   CUDA_SUCCESS;
          },
          [](const HostOp&) { return false; });
    }

    NativeGraph graph_;
    std::vector<std::unique_ptr<const KernelLaunch>>
        patched_;  // by node; they point into its params
    std::span<const KernelHandle> kernels_;
    CUcontext context_;
    UniqueExec exec_;
  };

 private:
  /// Adds the nodes to a capture's own graph, since no child graph may have a conditional node.
  /// Returns those that later work must follow.
  static std::vector<CUgraphNode> splice(const Graph& graph, std::span<const KernelHandle> kernels,
                                         const Frontier& frontier) {
    CUgraphNode start = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuGraphAddEmptyNode, &start, frontier.graph, frontier.nodes,
                               frontier.count);
    const NativeGraph native(graph, kernels, Markers::as_conditions, frontier.graph);
    std::vector<bool> waits(graph.nodes.size());
    std::vector<bool> awaited(graph.nodes.size());
    for (const Edge& edge : graph.edges) {
      waits[edge.to] = true;
      if (edge == Edge{edge.from, edge.to}) awaited[edge.from] = true;
    }
    std::vector<CUgraphNode> last;
    for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
      if (!waits[n])
        REPRISE_DETAIL_DRIVER_CALL(cuGraphAddDependencies, frontier.graph, &start, &native.nodes[n],
                                   nullptr, 1);
      if (!awaited[n]) last.push_back(native.end_of(n));
    }
    return last;
  }
};

static_assert(GraphBackend<Graphs, cudaStream_t> && Tunable<Graphs, cudaStream_t>);

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
