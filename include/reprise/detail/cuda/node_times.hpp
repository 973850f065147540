#pragma once

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/graph_builder.hpp>
#include <reprise/detail/program/graph.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct NodeTimes {
  /// Launches the nodes once, in the order of their numbers, with an event on each side of each.
  static std::vector<std::chrono::nanoseconds> time_nodes(const Graph& graph,
                                                          std::span<const KernelHandle> kernels,
                                                          cudaStream_t stream) {
    const NativeGraph native(Graph{graph.nodes, {}}, kernels);
    CUgraph handle = native.handle.get();
    std::vector<std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>> events;
    CUgraphNode last = nullptr;
    const auto add_event = [&] {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "cudaEventCreate");
      events.emplace_back(event, &cudaEventDestroy);
      CUgraphNode before = last;
      REPRISE_DETAIL_DRIVER_CALL(cuGraphAddEventRecordNode, &last, handle, &before,
                                 before == nullptr ? 0 : 1, event);
    };
    add_event();
    for (CUgraphNode node : native.nodes) {
      REPRISE_DETAIL_DRIVER_CALL(cuGraphAddDependencies, handle, &last, &node, nullptr, 1);
      last = node;
      add_event();
    }

    CUgraphExec exec = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuGraphInstantiateWithFlags, &exec, handle, 0);
    const UniqueExec owner(exec);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphUpload, exec, stream);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphLaunch, exec, stream);
    check(cudaStreamSynchronize(stream), "timing a graph's nodes");

    std::vector<std::chrono::nanoseconds> times;
    for (std::size_t i = 0; i + 1 < events.size(); ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()),
            "cudaEventElapsedTime");
      times.emplace_back(static_cast<std::int64_t>(milliseconds * 1e6F));
    }
    return times;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
