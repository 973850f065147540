#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/driver.hpp>

#include <cstddef>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// The graph that a stream is capturing into, and the nodes that its next one will follow.
struct Frontier {
  explicit Frontier(cudaStream_t stream) {
    CUstreamCaptureStatus status{};
    const CUgraphEdgeData* data = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuStreamGetCaptureInfo, stream, &status, nullptr, &graph, &nodes,
                               &data, &count);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) throw CaptureError(capture_mistake::broken);
  }

  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
};

/// Operations on a stream that is being captured, by reprise or by other code.
struct REPRISE_DETAIL_VISIBLE Captures {
  [[gnu::always_inline]] static bool is_capturing(cudaStream_t stream) {
    CUstreamCaptureStatus status{};
    if (driver().cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS) [[likely]] {
      return status != CU_STREAM_CAPTURE_STATUS_NONE;
    }
    return ask_runtime(stream);
  }

  static void keep_in_capture(cudaStream_t stream, HostFunction release, void* kept) {
    CUgraph graph = Frontier(stream).graph;
    CUuserObject object = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuUserObjectCreate, &object, kept, release, 1,
                               CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    REPRISE_DETAIL_DRIVER_CALL(cuGraphRetainUserObject, graph, object, 1,
                               CU_GRAPH_USER_OBJECT_MOVE);
  }

 private:
  /// The fallback for when the driver's query fails. Either the thread has no context yet, and the
  /// runtime creates one, or the stream is invalid, and this throws.
  [[gnu::cold, gnu::noinline]] static bool ask_runtime(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
    return status != cudaStreamCaptureStatusNone;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
