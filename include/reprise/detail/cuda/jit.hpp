#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>

#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// One of reprise's own kernels, in the current context. A program that g++ built has no kernels,
/// so the driver compiles it from `make_ptx()`, once. It is null if the driver cannot, as under
/// `CUDA_DISABLE_PTX_JIT`.
REPRISE_DETAIL_VISIBLE inline CUfunction jit_kernel(const char* name, std::string (*make_ptx)()) {
  static std::mutex mutex;
  static auto* const loaded = new std::map<std::pair<CUcontext, std::string>, CUfunction>;
  const std::scoped_lock lock(mutex);
  const std::pair<CUcontext, std::string> key(current_context(), name);
  if (const auto known = loaded->find(key); known != loaded->end()) return known->second;

  const RelaxedCaptureMode relaxed;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  const CUresult status = driver().cuModuleLoadData(&module, make_ptx().c_str());
  if (status != CUDA_ERROR_JIT_COMPILER_NOT_FOUND &&
      status != CUDA_ERROR_JIT_COMPILATION_DISABLED) {
    check(status, "cuModuleLoadData");
    REPRISE_DETAIL_DRIVER_CALL(cuModuleGetFunction, &function, module, name);
  }
  return (*loaded)[key] = function;
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
