#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <cuda_runtime_api.h>

#include <string>
#include <string_view>

// kernels.hpp uses launch attributes from CUDA 12.8, and driver.hpp uses functions from 12.5.
#if CUDART_VERSION < 12080
#error "reprise needs CUDA 12.8 or later; for the cpu tag alone, define REPRISE_WITH_CUDA=0"
#endif

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Throws the error that fits a status. The runtime and the driver number these statuses alike.
[[noreturn, gnu::cold]] inline void fail(int status, std::string_view what, const char* name,
                                         const char* meaning) {
  Process::require_not_forked();
  const std::string failure = text(what, " failed with ", name);
  const auto in_capture = [&](const char* why) { return CaptureError(failure + ": " + why); };
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      throw CudaError(text("the NVIDIA driver is missing, or older than CUDA ",
                           CUDART_VERSION / 1000, " needs; install one, or use the cpu tag"),
                      status);
    case cudaErrorNoDevice:
      throw CudaError("the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES", status);
    case cudaErrorMemoryAllocation:
      throw OutOfMemory(failure + ": the GPU is full; free tensors and call empty_cache()");
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorCapturedEvent:
      throw in_capture(capture_mistake::waited);
    case cudaErrorStreamCaptureUnjoined:
      throw in_capture(capture_mistake::unjoined);
    case cudaErrorStreamCaptureIsolation:
    case cudaErrorStreamCaptureMerge:
    case cudaErrorStreamCaptureImplicit:
      throw in_capture(capture_mistake::isolated);
    case cudaErrorStreamCaptureInvalidated:
      throw in_capture(capture_mistake::broken);
    default:
      throw CudaError(failure + ": " + meaning, status);
  }
}

/// Ignores a failure, and clears CUDA's last error so that other code does not see it.
inline void ignore(cudaError_t status) noexcept {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

inline void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) [[likely]]
    return;
  ignore(status);
  fail(status, what, cudaGetErrorName(status), cudaGetErrorString(status));
}

/// Checks a query's status: true on success, false for `cudaErrorNotReady`. Any other throws.
inline bool ready(cudaError_t status, std::string_view what) {
  if (status == cudaErrorNotReady) return false;
  check(status, what);
  return true;
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
