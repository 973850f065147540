#pragma once

#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/device_properties.hpp>

#include <cstddef>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct REPRISE_DETAIL_VISIBLE Devices {
  static constexpr const char* name = "gpu";

  static int device_count() noexcept {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    ignore(status);
    if (status == cudaSuccess) Process::watch_for_fork_after_counting();
    return status == cudaSuccess ? count : 0;
  }

  static void require_devices() {
    int count = 0;
    check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  }

  static void init(int device) { const OnDevice on(device); }

  /// The runtime's current device is the device of the driver's current context, so reprise keeps
  /// no current device of its own. The driver is asked first because it is faster.
  static int current_device() {
    int device = device_of_context();
    if (device < 0) [[unlikely]]
      check(cudaGetDevice(&device), "cudaGetDevice");
    return device;
  }

  static bool is_current(int device) { return device_of_context() == device; }

  static void set_device(int device) { check(cudaSetDevice(device), "cudaSetDevice"); }

  /// Makes a device current while it lives. It restores the previous context, not the ordinal,
  /// because `cudaSetDevice` would create a context on a GPU that may never be used.
  class OnDevice {
   public:
    explicit OnDevice(int device) : previous_(current_context()) {
      if (previous_ != nullptr && current_device() == device) [[likely]]
        return;
      set_device(device);
      // A thread with no context is on device 0 already, and driver calls need one.
      if (previous_ == nullptr && device == 0) previous_ = current_context();
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() {
      const Driver& cu = driver();
      CUcontext current = nullptr;
      if (cu.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current != previous_) [[unlikely]] {
        cu.cuCtxSetCurrent(previous_);
      }
    }

   private:
    CUcontext previous_;
  };

  static DeviceProperties properties(int device) {
    cudaDeviceProp all{};
    check(cudaGetDeviceProperties(&all, device), "cudaGetDeviceProperties");
    return {.name = all.name,
            .capability = {all.major, all.minor},
            .total_memory = all.totalGlobalMem,
            .multiprocessor_count = all.multiProcessorCount,
            .max_threads_per_block = all.maxThreadsPerBlock,
            .max_threads_per_multiprocessor = all.maxThreadsPerMultiProcessor,
            .warp_size = all.warpSize,
            .max_shared_memory_per_block = all.sharedMemPerBlockOptin,
            .l2_cache_size = static_cast<std::size_t>(all.l2CacheSize),
            .integrated = all.integrated != 0};
  }

  static std::size_t free_memory(int device) {
    const OnDevice on(device);
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free;
  }

  static int multiprocessors(int device) {
    int count = 0;
    check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device),
          "cudaDeviceGetAttribute");
    return count;
  }

  static std::string architecture(int device) {
    const auto get = [&](cudaDeviceAttr attribute) {
      int value = 0;
      check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
      return value;
    };
    return text("sm_", get(cudaDevAttrComputeCapabilityMajor),
                get(cudaDevAttrComputeCapabilityMinor));
  }

  static void synchronize_device(int device) {
    const OnDevice on(device);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  /// Whether the process has a context on the device. Asking creates none.
  static bool is_started(int device) {
    unsigned flags = 0;
    int active = 0;
    return driver().cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS &&
           active != 0;
  }

  static Version driver_version() { return version_from(cuda::driver_version()); }

  static Version runtime_version() { return version_from(CUDART_VERSION); }

 private:
  /// The device of the thread's context, or -1 if it has none. It checks for a context first,
  /// because `cuCtxGetDevice` fails without one, and compute-sanitizer reports that.
  [[gnu::always_inline]] static int device_of_context() {
    static thread_local CUcontext last = nullptr;
    static thread_local int device = -1;
    if (CUcontext context = current_context(); context != last) [[unlikely]] {
      if (context == nullptr || driver().cuCtxGetDevice(&device) != CUDA_SUCCESS) device = -1;
      last = device < 0 ? nullptr : context;
    }
    return device;
  }

  static Version version_from(int number) { return {number / 1000, number % 1000 / 10}; }
};

/// Relaxes the thread's capture mode while it lives. Otherwise allocating, freeing or querying
/// would end a capture that the thread has begun.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() noexcept { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;
  ~RelaxedCaptureMode() { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
