#pragma once

// Tells, from CUPTI's callbacks, when a function that is being captured does work for real.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cuda/callers.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/observations.hpp>

#include <cupti.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::cuda {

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

/// A callback may not call CUDA's runtime.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().cuStreamIsCapturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

inline constexpr std::array<CUpti_CallbackId, 4> recording_calls{
    CUPTI_DRIVER_TRACE_CBID_cuEventRecord, CUPTI_DRIVER_TRACE_CBID_cuEventRecord_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuEventRecordWithFlags,
    CUPTI_DRIVER_TRACE_CBID_cuEventRecordWithFlags_ptsz};
inline constexpr std::array<CUpti_CallbackId, 2> waiting_calls{
    CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent, CUPTI_DRIVER_TRACE_CBID_cuStreamWaitEvent_ptsz};

/// CUDA captures no wait for an event that has never been recorded, and gives no error.
inline void note_event(CUpti_CallbackId id, const void* arguments, EscapeWatch& watch) {
  // The event is the first parameter of each call that records.
  if (std::ranges::count(recording_calls, id) != 0)
    watch.recorded.insert(*static_cast<const CUevent*>(arguments));
  if (std::ranges::count(waiting_calls, id) == 0) return;
  const auto& wait = *static_cast<const cuStreamWaitEvent_params*>(arguments);
  if (!watch.recorded.contains(wait.hEvent) && is_capturing(wait.hStream) &&
      !is_called_by_library())
    watch.work = "a wait for an event that the function did not record";
}

/// For a driver call that has succeeded.
inline void note_if_escaped(CUpti_CallbackId id, const CUpti_CallbackData& call,
                            EscapeWatch& watch) {
  const auto known = std::ranges::find(queuing_calls(), id, &QueuingCall::id);
  if (known == queuing_calls().end()) return note_event(id, call.functionParams, watch);
  if (known->stream != nullptr && is_capturing(known->stream(call.functionParams))) return;
  const bool is_launch =
      std::string_view(call.functionName).starts_with("cuLaunch") && call.symbolName != nullptr;
  watch.work =
      is_launch ? text("the kernel ", call.symbolName) : text("a call of ", call.functionName);
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
