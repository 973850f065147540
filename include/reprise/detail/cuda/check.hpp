#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <cuda_runtime_api.h>

#include <algorithm>
#include <string>
#include <string_view>

// kernels.hpp uses launch attributes from CUDA 12.8, and driver.hpp uses functions from 12.5.
#if CUDART_VERSION < 12080
#error "reprise needs CUDA 12.8 or later; for the cpu tag alone, define REPRISE_WITH_CUDA=0"
#endif

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// The newest CUDA that the driver serves, in the form of `CUDART_VERSION`. It is 0 with no driver.
inline int driver_version() noexcept {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

/// The runtime needs a driver of its own major version.
inline constexpr int oldest_driver = std::max(12080, CUDART_VERSION / 1000 * 1000);

[[noreturn, gnu::cold]] inline void refuse_driver(int found, int status) {
  const auto cuda = [](int version) {
    return text("CUDA ", version / 1000, '.', version % 1000 / 10);
  };
  throw CudaError(text("the NVIDIA driver is ", found == 0 ? "missing" : "for " + cuda(found),
                       ", and this program needs one for ", cuda(oldest_driver),
                       " or later; install one, or use the cpu tag"),
                  status);
}

/// Returns `found`, unless that is too old.
inline int require_driver(int found) {
  if (found < oldest_driver) refuse_driver(found, cudaErrorInsufficientDriver);
  return found;
}

/// Throws the error that fits a status. The runtime and the driver number these statuses alike.
[[noreturn, gnu::cold]] inline void fail(int status, std::string_view what, const char* name,
                                         const char* meaning) {
  Process::require_not_forked();
  const std::string failure = text(what, " failed with ", name);
  const auto in_capture = [&](const char* why) { return CaptureError(failure + ": " + why); };
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      refuse_driver(status == cudaErrorStubLibrary ? 0 : driver_version(), status);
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
