#pragma once

// The two things that timing needs of a back end beyond streams, events and memory.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cpu/graphs.hpp>
#include <reprise/detail/device/backend_of.hpp>
#include <reprise/error.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/bench/detail/cuda/plain_graph.hpp>
#include <reprise/bench/detail/cuda/throttling.hpp>
#endif

#include <string>

namespace reprise::inline REPRISE_ABI::bench::detail {

template <reprise::detail::Backend B>
struct TimingSupport {
  /// A capture, replayed as it is.
  class Graph {
   public:
    static void begin_capture(typename B::Stream stream) { B::Graphs::begin_capture(stream); }

    static void abandon_capture(typename B::Stream stream) noexcept {
      try {
        B::Graphs::end_capture(stream);
      } catch (const Error&) {
        // The capture has ended even so.
      }
    }

    explicit Graph(typename B::Stream stream)
        : capture_{B::Graphs::end_capture(stream)}, instance_{capture_.graph, capture_.kernels} {}

    [[nodiscard]] bool empty() const noexcept { return capture_.graph.nodes.empty(); }
    void upload(typename B::Stream stream) { instance_.upload(stream); }
    void launch(typename B::Stream stream) { instance_.launch(stream); }

   private:
    reprise::detail::Capture capture_;
    typename B::Graphs::Instance instance_;
  };

  static std::string throttling(int /*device*/) { return {}; }
};

#if REPRISE_WITH_CUDA
template <>
struct TimingSupport<reprise::detail::CudaBackend> {
  using Graph = reprise::detail::cuda::PlainGraph;

  static std::string throttling(int device) { return reprise::detail::cuda::throttling(device); }
};
#endif

}  // namespace reprise::inline REPRISE_ABI::bench::detail
