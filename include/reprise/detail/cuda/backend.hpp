#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cuda/captures.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/memory.hpp>
#include <reprise/detail/cuda/streams.hpp>

namespace reprise::inline REPRISE_ABI::detail {

namespace cuda {
struct Graphs;
}

struct REPRISE_DETAIL_VISIBLE CudaBackend : cuda::Devices,
                                            cuda::Streams,
                                            cuda::Memory,
                                            cuda::Captures {
  using Graphs = cuda::Graphs;
  using ForeignGraph = cudaGraph_t;
  using RelaxedCaptureMode = cuda::RelaxedCaptureMode;
};

static_assert(Backend<CudaBackend>);

}  // namespace reprise::inline REPRISE_ABI::detail
