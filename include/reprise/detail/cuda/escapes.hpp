#pragma once

// Tells, from CUPTI's callbacks, when a function that is being captured does work for real.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/observations.hpp>

#include <cupti.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace reprise::detail::cuda {

/// A driver call that writes to device memory.
struct QueuingCall {
  CUpti_CallbackId id;
  CUstream (*stream)(const void* arguments) = nullptr;  ///< Null for a call that takes none.
};

inline std::span<const QueuingCall> queuing_calls() {
// The calls for per-thread default streams have the same parameters.
#define REPRISE_QUEUES_AS(id, call, stream)                                                        \
  QueuingCall {                                                                                    \
    CUPTI_DRIVER_TRACE_CBID_##id,                                                                  \
        [](const void* arguments) { return static_cast<const call##_params*>(arguments)->stream; } \
  }
#define REPRISE_QUEUES(call, stream) \
  REPRISE_QUEUES_AS(call, call, stream), REPRISE_QUEUES_AS(call##_ptsz, call, stream)
#define REPRISE_RUNS(call) \
  QueuingCall{CUPTI_DRIVER_TRACE_CBID_##call}, QueuingCall { CUPTI_DRIVER_TRACE_CBID_##call##_ptds }
  static constexpr std::array all{
      REPRISE_QUEUES(cuLaunchKernel, hStream),
      REPRISE_QUEUES(cuLaunchKernelEx, config->hStream),
      REPRISE_QUEUES(cuLaunchCooperativeKernel, hStream),
      REPRISE_QUEUES(cuGraphLaunch, hStream),
      REPRISE_QUEUES(cuMemsetD8Async, hStream),
      REPRISE_QUEUES(cuMemsetD16Async, hStream),
      REPRISE_QUEUES(cuMemsetD32Async, hStream),
      REPRISE_QUEUES(cuMemsetD2D8Async, hStream),
      REPRISE_QUEUES(cuMemcpyAsync, hStream),
      REPRISE_QUEUES(cuMemcpyHtoDAsync_v2, hStream),
      REPRISE_QUEUES(cuMemcpyDtoDAsync_v2, hStream),
      REPRISE_QUEUES(cuMemcpyDtoHAsync_v2, hStream),
      REPRISE_QUEUES(cuMemcpy2DAsync_v2, hStream),
      REPRISE_QUEUES(cuMemcpy3DAsync_v2, hStream),
      REPRISE_RUNS(cuMemsetD8_v2),
      REPRISE_RUNS(cuMemsetD16_v2),
      REPRISE_RUNS(cuMemsetD32_v2),
      REPRISE_RUNS(cuMemsetD2D8_v2),
      REPRISE_RUNS(cuMemcpy),
      REPRISE_RUNS(cuMemcpyHtoD_v2),
      REPRISE_RUNS(cuMemcpyDtoD_v2),
      REPRISE_RUNS(cuMemcpyDtoH_v2),
      REPRISE_RUNS(cuMemcpy2DUnaligned_v2),
      REPRISE_RUNS(cuMemcpy3D_v2),
  };
#undef REPRISE_RUNS
#undef REPRISE_QUEUES
#undef REPRISE_QUEUES_AS
  return all;
}

/// For a driver call that has succeeded.
inline void note_if_escaped(CUpti_CallbackId id, const CUpti_CallbackData& call,
                            EscapeWatch& watch) {
  const auto known = std::ranges::find(queuing_calls(), id, &QueuingCall::id);
  if (known == queuing_calls().end()) return;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (known->stream != nullptr)
    driver().cuStreamIsCapturing(known->stream(call.functionParams), &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) return;
  const bool is_launch =
      std::string_view(call.functionName).starts_with("cuLaunch") && call.symbolName != nullptr;
  watch.work =
      is_launch ? text("the kernel ", call.symbolName) : text("a call of ", call.functionName);
}

}  // namespace reprise::detail::cuda
