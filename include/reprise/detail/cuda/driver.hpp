#pragma once

// The driver API, reached through the runtime so that no program links libcuda.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/cuda/check.hpp>

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::cuda {

inline void* find_driver_function(const char* name, unsigned version) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
  check(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableLegacyStream, &found),
        "cudaGetDriverEntryPointByVersion");
  if (found != cudaDriverEntryPointSuccess) {
    throw CudaError(text("the NVIDIA driver lacks ", name, "; install a newer one"),
                    cudaErrorCallRequiresNewerDriver);
  }
  Process::watch_for_fork();
  return function;
}

// Each function is asked for at a fixed version, because later ones change signatures.
#define REPRISE_DRIVER_FUNCTION(name, version) \
  PFN_##name##_v##version name =               \
      reinterpret_cast<PFN_##name##_v##version>(find_driver_function(#name, version))

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
struct REPRISE_DETAIL_VISIBLE Driver {
  [[gnu::cold, gnu::noinline]] Driver() = default;  // never inlined into `driver()`

  int version = require_driver(driver_version());  // first: an old driver lacks what follows
  REPRISE_DRIVER_FUNCTION(cuGetErrorName, 6000);
  REPRISE_DRIVER_FUNCTION(cuGetErrorString, 6000);
  REPRISE_DRIVER_FUNCTION(cuDeviceGetAttribute, 2000);
  REPRISE_DRIVER_FUNCTION(cuDevicePrimaryCtxGetState, 7000);
  REPRISE_DRIVER_FUNCTION(cuCtxGetCurrent, 4000);
  REPRISE_DRIVER_FUNCTION(cuCtxSetCurrent, 4000);
  REPRISE_DRIVER_FUNCTION(cuCtxGetDevice, 2000);
  REPRISE_DRIVER_FUNCTION(cuPointerGetAttributes, 7000);
  REPRISE_DRIVER_FUNCTION(cuMemGetAddressRange, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemGetAllocationGranularity, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemAddressReserve, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemAddressFree, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemCreate, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemRelease, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemMap, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemUnmap, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemSetAccess, 10020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD8Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD16Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD32Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD2D8Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD2D16Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuMemsetD2D32Async, 3020);
  REPRISE_DRIVER_FUNCTION(cuLinkCreate, 6050);
  REPRISE_DRIVER_FUNCTION(cuLinkAddData, 6050);
  REPRISE_DRIVER_FUNCTION(cuLinkComplete, 5050);
  REPRISE_DRIVER_FUNCTION(cuLinkDestroy, 5050);
  REPRISE_DRIVER_FUNCTION(cuModuleLoadData, 2000);
  REPRISE_DRIVER_FUNCTION(cuModuleUnload, 2000);
  REPRISE_DRIVER_FUNCTION(cuModuleGetFunction, 2000);
  REPRISE_DRIVER_FUNCTION(cuModuleGetGlobal, 3020);
  REPRISE_DRIVER_FUNCTION(cuLibraryGetModule, 12000);
  REPRISE_DRIVER_FUNCTION(cuKernelGetFunction, 12000);
  REPRISE_DRIVER_FUNCTION(cuKernelGetLibrary, 12050);
  REPRISE_DRIVER_FUNCTION(cuLaunchKernel, 4000);
  REPRISE_DRIVER_FUNCTION(cuFuncGetName, 12030);
  REPRISE_DRIVER_FUNCTION(cuFuncGetModule, 11000);
  REPRISE_DRIVER_FUNCTION(cuFuncGetParamInfo, 12040);
  REPRISE_DRIVER_FUNCTION(cuFuncGetAttribute, 2020);
  REPRISE_DRIVER_FUNCTION(cuFuncSetAttribute, 9000);
  REPRISE_DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode, 10010);
  REPRISE_DRIVER_FUNCTION(cuStreamIsCapturing, 10000);
  REPRISE_DRIVER_FUNCTION(cuStreamGetCaptureInfo, 12030);
  REPRISE_DRIVER_FUNCTION(cuStreamUpdateCaptureDependencies, 12030);
  REPRISE_DRIVER_FUNCTION(cuUserObjectCreate, 11030);
  REPRISE_DRIVER_FUNCTION(cuGraphRetainUserObject, 11030);
  REPRISE_DRIVER_FUNCTION(cuGraphCreate, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphClone, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphDestroy, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphGetNodes, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphGetEdges, 12030);
  REPRISE_DRIVER_FUNCTION(cuGraphNodeGetType, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphKernelNodeGetParams, 12000);
  REPRISE_DRIVER_FUNCTION(cuGraphKernelNodeGetAttribute, 11000);
  REPRISE_DRIVER_FUNCTION(cuGraphMemcpyNodeGetParams, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphMemsetNodeGetParams, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphHostNodeGetParams, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphMemAllocNodeGetParams, 11040);
  REPRISE_DRIVER_FUNCTION(cuGraphMemFreeNodeGetParams, 11040);
  REPRISE_DRIVER_FUNCTION(cuGraphChildGraphNodeGetGraph, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddEmptyNode, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddKernelNode, 12000);
  REPRISE_DRIVER_FUNCTION(cuGraphKernelNodeSetAttribute, 11000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddMemcpyNode, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddMemsetNode, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddEventRecordNode, 11010);
  REPRISE_DRIVER_FUNCTION(cuGraphAddHostNode, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddChildGraphNode, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphAddNode, 12030);
  REPRISE_DRIVER_FUNCTION(cuGraphConditionalHandleCreate, 12030);
  REPRISE_DRIVER_FUNCTION(cuGraphAddDependencies, 12030);
  REPRISE_DRIVER_FUNCTION(cuGraphInstantiateWithFlags, 11040);
  REPRISE_DRIVER_FUNCTION(cuGraphUpload, 11010);
  REPRISE_DRIVER_FUNCTION(cuGraphLaunch, 10000);
  REPRISE_DRIVER_FUNCTION(cuGraphExecKernelNodeSetParams, 12000);
  REPRISE_DRIVER_FUNCTION(cuGraphExecMemcpyNodeSetParams, 10020);
  REPRISE_DRIVER_FUNCTION(cuGraphExecMemsetNodeSetParams, 10020);
  REPRISE_DRIVER_FUNCTION(cuGraphExecDestroy, 10000);
};
// NOLINTEND(readability-identifier-naming)

#undef REPRISE_DRIVER_FUNCTION

/// Throws if there is no driver, or it is too old. Tests may put fakes in the result.
[[gnu::always_inline]] REPRISE_DETAIL_VISIBLE inline Driver& driver() {
  static Driver functions;
  return functions;
}

[[noreturn, gnu::cold, gnu::noinline]] inline void fail(CUresult status, std::string_view what) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  const bool known = driver().cuGetErrorName(status, &name) == CUDA_SUCCESS &&
                     driver().cuGetErrorString(status, &meaning) == CUDA_SUCCESS;
  fail(status, what, known ? name : "an unknown status", known ? meaning : "see the code");
}

inline void check(CUresult status, std::string_view what) {
  if (status != CUDA_SUCCESS) [[unlikely]]
    fail(status, what);
}

[[gnu::always_inline]] inline CUcontext current_context() {
  CUcontext context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "cuCtxGetCurrent");
  return context;
}

inline int device_attribute(int device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "cuDeviceGetAttribute");
  return value;
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda

/// Calls a driver function, and throws if it fails.
#define REPRISE_DETAIL_DRIVER_CALL(name, ...) \
  ::reprise::detail::cuda::check(::reprise::detail::cuda::driver().name(__VA_ARGS__), #name)
