#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <mutex>

namespace reprise::detail::cuda {

/// Compares device memory without copying it to the host. A program that g++ built has no kernels,
/// so the driver compiles this one from PTX.
class REPRISE_DETAIL_VISIBLE Comparer {
 public:
  /// Returns false if the driver cannot compile PTX, as under `CUDA_DISABLE_PTX_JIT`.
  static bool flag_difference(void* flag, const void* a, const void* b, std::size_t bytes,
                              cudaStream_t stream) {
    CUfunction function = kernel();
    if (function == nullptr) return false;
    constexpr unsigned block = 256;
    const auto grid = static_cast<unsigned>(std::min<std::size_t>(bytes / block + 1, 4096));
    std::array<void*, 4> arguments{&flag, &a, &b, &bytes};
    REPRISE_DETAIL_DRIVER_CALL(cuLaunchKernel, function, grid, 1, 1, block, 1, 1, 0, stream,
                               arguments.data(), nullptr);
    return true;
  }

 private:
  // It reads single bytes, so that any alignment will do.
  static constexpr const char* ptx = R"(
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry reprise_flag_difference(.param .u64 flag_param, .param .u64 a_param,
                                            .param .u64 b_param, .param .u64 bytes_param) {
      .reg .pred %stop;
      .reg .u32 %x, %y, %z;
      .reg .u64 %flag, %a, %b, %bytes, %i, %stride, %at;
      ld.param.u64 %flag, [flag_param];
      ld.param.u64 %a, [a_param];
      ld.param.u64 %b, [b_param];
      ld.param.u64 %bytes, [bytes_param];
      mov.u32 %x, %ctaid.x;
      mov.u32 %y, %ntid.x;
      mov.u32 %z, %tid.x;
      mad.lo.u32 %z, %x, %y, %z;
      cvt.u64.u32 %i, %z;
      mov.u32 %x, %nctaid.x;
      mul.wide.u32 %stride, %x, %y;
    next:
      setp.ge.u64 %stop, %i, %bytes;
      @%stop ret;
      add.u64 %at, %a, %i;
      ld.u8 %x, [%at];
      add.u64 %at, %b, %i;
      ld.u8 %y, [%at];
      add.u64 %i, %i, %stride;
      setp.ne.u32 %stop, %x, %y;
      @!%stop bra next;
      st.u32 [%flag], 1;
      ret;
    })";

  /// Loaded once for each context, and never unloaded.
  static CUfunction kernel() {
    static std::mutex mutex;
    static auto* const by_context = new std::map<CUcontext, CUfunction>;
    const std::scoped_lock lock(mutex);
    CUcontext context = current_context();
    if (!by_context->contains(context)) by_context->emplace(context, load());
    return by_context->at(context);
  }

  static CUfunction load() {
    const RelaxedCaptureMode relaxed;
    CUmodule module = nullptr;
    const CUresult status = driver().cuModuleLoadData(&module, ptx);
    if (status == CUDA_ERROR_JIT_COMPILER_NOT_FOUND ||
        status == CUDA_ERROR_JIT_COMPILATION_DISABLED) {
      return nullptr;
    }
    check(status, "cuModuleLoadData");
    CUfunction function = nullptr;
    REPRISE_DETAIL_DRIVER_CALL(cuModuleGetFunction, &function, module, "reprise_flag_difference");
    return function;
  }
};

}  // namespace reprise::detail::cuda
