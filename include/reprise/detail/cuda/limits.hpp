#pragma once

#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/program/code.hpp>

#include <cstddef>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// The current context's limits on stack and heap.
struct Limits {
  /// The heap's counts only if some kernel allocates from it.
  static DeviceLimits limits_in_force(bool uses_heap) {
    constexpr std::uint64_t default_stack = 1024;
    constexpr std::uint64_t default_heap = std::uint64_t{8} << 20;
    const std::uint64_t stack = limit(cudaLimitStackSize);
    const std::uint64_t heap = uses_heap ? limit(cudaLimitMallocHeapSize) : 0;
    return {stack > default_stack ? stack : 0, heap > default_heap ? heap : 0};
  }

  static void raise_limits(const DeviceLimits& wanted) {
    raise(cudaLimitStackSize, wanted.stack_bytes, "cudaLimitStackSize", "free some memory");
    raise(cudaLimitMallocHeapSize, wanted.heap_bytes, "cudaLimitMallocHeapSize",
          "set it before any kernel that calls malloc has run, or load this file first");
  }

 private:
  static std::uint64_t limit(cudaLimit which) {
    std::size_t bytes = 0;
    check(cudaDeviceGetLimit(&bytes, which), "cudaDeviceGetLimit");
    return bytes;
  }

  static void raise(cudaLimit which, std::uint64_t bytes, const char* name, const char* advice) {
    if (limit(which) >= bytes) return;
    const RelaxedCaptureMode relaxed;
    ignore(cudaDeviceSetLimit(which, bytes));
    if (limit(which) >= bytes) return;
    throw IncompatibleDevice(text("the file needs a ", name, " of ", bytes,
                                  " bytes, and CUDA will not raise it from ", limit(which), "; ",
                                  advice));
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
