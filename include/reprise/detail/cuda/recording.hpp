#pragma once

#include <reprise/detail/cuda/callers.hpp>
#include <reprise/detail/cuda/cubin_registry.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/escapes.hpp>
#include <reprise/detail/cuda/memory.hpp>
#include <reprise/detail/cuda/observations.hpp>

#include <cupti.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// The one CUPTI subscription that all recorders share. It copies each cubin as the driver loads
/// it. That callback gives no `CUmodule`, but it fires inside a driver call on the same thread, and
/// the call's arguments identify the module.
class REPRISE_DETAIL_VISIBLE Recording {
 public:
  static Recording& instance() {
    static auto* const recording = new Recording;  // never destroyed: `stop` runs at exit
    return *recording;
  }

  /// Returns whether modules are being recorded. If not, `save` will say why.
  bool acquire() {
    const std::scoped_lock lock(mutex_);
    if (users_++ == 0) start();
    return subscriber_ != nullptr;
  }

  /// `wait_for_devices()` returns whether every device is now idle, which CUPTI needs to detach.
  template <std::predicate Wait>
  void release(Wait wait_for_devices) noexcept {
    const std::scoped_lock lock(mutex_);
    if (--users_ != 0 || !stop()) return;
    // Unsubscribing alone leaves every later graph launch many times slower.
    if (wait_for_devices()) {
      cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
      cuptiFinalize();
    }
    CubinRegistry::instance().stop_recording();
  }

  /// What `save` says if subscribing failed.
  static std::string advice_for(CUptiResult status) {
    const char* name = "an unknown error";
    cuptiGetResultString(status, &name);
    const char* advice = "check that CUPTI is from a toolkit that supports this GPU and its driver";
    if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ||
        status == CUPTI_ERROR_MAX_LIMIT_REACHED)
      advice = "it takes one subscriber, so save without a profiler or compute-sanitizer";
    if (status == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
        status == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES)
      advice = "have profiling allowed for this user and this machine";
    return text("the reprise::Recorder could not subscribe to CUPTI (", name, "); ", advice);
  }

 private:
  void start() {
    CUptiResult status = cuptiSubscribe(&subscriber_, &on_callback, nullptr);
    if (status != CUPTI_SUCCESS) {
      subscriber_ = nullptr;
      CubinRegistry::instance().set_advice(advice_for(status));
      return;
    }
    try {
      driver();  // resolve it now: a callback may come while the runtime holds its locks
    } catch (const CudaError&) {
      stop();
      return;
    }
    // Enable only these callbacks, since each one slows its driver call.
    const auto enable = [&](CUpti_CallbackId id) {
      cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
    };
    std::ranges::for_each(loaders(), enable, &Loader::id);
    std::ranges::for_each(queuing_calls(), enable, &QueuingCall::id);
    std::ranges::for_each(recording_calls, enable);
    std::ranges::for_each(waiting_calls, enable);
    std::ranges::for_each(allocating_calls, enable);
    for (const auto& [id, change] : texture_calls) enable(id);
    for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                          CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
      cuptiEnableCallback(1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
    }
    EscapeWatch::set_informed(true);
    CubinRegistry::instance().set_advice(
        "its code was loaded before the reprise::Recorder was made; make the recorder at the top "
        "of main, before any CUDA work");
    // A subscription that outlives CUDA's static destructors aborts the process, and `exit`
    // skips a recorder on the stack.
    [[maybe_unused]] static const int once = std::atexit([] { instance().stop(); });
  }

  bool stop() noexcept {
    if (subscriber_ == nullptr || Process::forked()) return false;
    EscapeWatch::set_informed(false);
    cuptiUnsubscribe(std::exchange(subscriber_, nullptr));
    return true;
  }

  /// The modules that were loaded during this thread's current driver call. It is a plain pointer
  /// because driver calls still come after the thread's destructors have run.
  static std::vector<std::uint32_t>*& arrivals() {
    static thread_local std::vector<std::uint32_t>* ids = nullptr;
    return ids;
  }

  static void CUPTIAPI on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                   const void* data) noexcept {
    try {
      if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
      } else {
        on_call(id, *static_cast<const CUpti_CallbackData*>(data));
      }
    } catch (const std::exception&) {
      // An image may have been lost, and another with the same kernel name must not be saved in its
      // place.
      CubinRegistry::instance().stop_recording();
    }
  }

  static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
    CubinRegistry& images = CubinRegistry::instance();
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
      return images.note_context_created(resource.context);
    const auto& module = *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
    if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
      return images.forget_if([&](const auto& e) { return e.recorded_as == module.moduleId; });
    }
    const auto* cubin = reinterpret_cast<const std::byte*>(module.pCubin);
    images.add({std::make_shared<const Bytes>(cubin, cubin + module.cubinSize), resource.context,
                nullptr, module.moduleId, is_called_by_library()});
    if (arrivals() == nullptr) arrivals() = new std::vector<std::uint32_t>;
    arrivals()->push_back(module.moduleId);
  }

  /// Attributes the cubins that were loaded during a driver call to that call's module. Any that
  /// are pending when a call begins came from a call that is not watched, and get no module.
  static void on_call(CUpti_CallbackId id, const CUpti_CallbackData& call) {
    const std::unique_ptr<std::vector<std::uint32_t>> arrived(std::exchange(arrivals(), nullptr));
    if (call.callbackSite != CUPTI_API_EXIT ||
        *static_cast<const CUresult*>(call.functionReturnValue) != CUDA_SUCCESS) {
      return;
    }
    for (const auto& [texture_call, change] : texture_calls) {
      if (id == texture_call) return CubinRegistry::instance().count_textures(change);
    }
    if (std::ranges::count(allocating_calls, id) != 0) return on_allocation(call);
    if (EscapeWatch* watch = EscapeWatch::current()) note_if_escaped(id, call, *watch);
    if (!arrived) return;
    for (const Loader& loader : loaders()) {
      if (id != loader.id) continue;
      // A kernel's first launch may be inside a capture, and asking for its module must not end
      // that. `RelaxedCaptureMode` calls the runtime, which is not allowed here, so this uses the
      // driver.
      CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
      driver().cuThreadExchangeStreamCaptureMode(&mode);
      CUmodule module = loader.module(call.functionParams);
      driver().cuThreadExchangeStreamCaptureMode(&mode);
      CubinRegistry::instance().assign_module(*arrived, module);
    }
  }

  /// The first parameter of each is where it stores the new address.
  static constexpr std::array<CUpti_CallbackId, 6> allocating_calls{
      CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2,
      CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2,
      CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,
      CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz,
      CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync,
      CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz};

  static void on_allocation(const CUpti_CallbackData& call) {
    if (!is_called_by_library()) return;
    const CUdeviceptr base = **static_cast<CUdeviceptr* const*>(call.functionParams);
    LibraryAllocations::instance().add(base, Memory::locate(base).id);
  }

  static constexpr std::array<std::pair<CUpti_CallbackId, int>, 4> texture_calls{{
      {CUPTI_DRIVER_TRACE_CBID_cuTexObjectCreate, +1},
      {CUPTI_DRIVER_TRACE_CBID_cuSurfObjectCreate, +1},
      {CUPTI_DRIVER_TRACE_CBID_cuTexObjectDestroy, -1},
      {CUPTI_DRIVER_TRACE_CBID_cuSurfObjectDestroy, -1},
  }};

  /// A driver call that may load a module, and how to find the module from its arguments.
  struct Loader {
    CUpti_CallbackId id;
    CUmodule (*module)(const void* arguments);
  };

  static std::span<const Loader> loaders() {
#define REPRISE_LOADS(call, argument)                                           \
  Loader {                                                                      \
    CUPTI_DRIVER_TRACE_CBID_##call, [](const void* arguments) {                 \
      return module_of(static_cast<const call##_params*>(arguments)->argument); \
    }                                                                           \
  }
    static constexpr std::array all{
        REPRISE_LOADS(cuModuleLoad, module[0]),
        REPRISE_LOADS(cuModuleLoadData, module[0]),
        REPRISE_LOADS(cuModuleLoadDataEx, module[0]),
        REPRISE_LOADS(cuModuleLoadFatBinary, module[0]),
        REPRISE_LOADS(cuModuleGetFunction, hmod),
        REPRISE_LOADS(cuModuleGetGlobal_v2, hmod),
        REPRISE_LOADS(cuLibraryGetModule, pMod[0]),
        REPRISE_LOADS(cuLibraryGetGlobal, library),
        REPRISE_LOADS(cuLibraryGetManaged, library),
        REPRISE_LOADS(cuKernelGetFunction, kernel),
        REPRISE_LOADS(cuKernelGetAttribute, kernel),
        REPRISE_LOADS(cuKernelSetAttribute, kernel),
        REPRISE_LOADS(cuKernelSetCacheConfig, kernel),
        REPRISE_LOADS(cuFuncGetAttribute, hfunc),
        REPRISE_LOADS(cuFuncSetAttribute, hfunc),
        REPRISE_LOADS(cuLaunchKernel, f),
        REPRISE_LOADS(cuLaunchKernel_ptsz, f),
        REPRISE_LOADS(cuLaunchKernelEx, f),
        REPRISE_LOADS(cuLaunchKernelEx_ptsz, f),
        REPRISE_LOADS(cuLaunchCooperativeKernel, f),
        REPRISE_LOADS(cuLaunchCooperativeKernel_ptsz, f),
        REPRISE_LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessor, func),
        REPRISE_LOADS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, func),
        REPRISE_LOADS(cuOccupancyMaxPotentialBlockSize, func),
        REPRISE_LOADS(cuOccupancyMaxPotentialBlockSizeWithFlags, func),
        REPRISE_LOADS(cuOccupancyAvailableDynamicSMemPerBlock, func),
        REPRISE_LOADS(cuOccupancyMaxPotentialClusterSize, func),
        REPRISE_LOADS(cuOccupancyMaxActiveClusters, func),
    };
#undef REPRISE_LOADS
    return all;
  }

  static CUmodule module_of(CUmodule module) { return module; }

  static CUmodule module_of(CUlibrary library) {
    CUmodule module = nullptr;
    return driver().cuLibraryGetModule(&module, library) == CUDA_SUCCESS ? module : nullptr;
  }

  static CUmodule module_of(CUkernel kernel) {
    CUlibrary library = nullptr;
    if (driver().cuKernelGetLibrary(&library, kernel) != CUDA_SUCCESS) return nullptr;
    return module_of(library);
  }

  /// Driver calls that take a `CUfunction` also accept a `CUkernel`, so try both.
  static CUmodule module_of(CUfunction function) {
    CUmodule module = nullptr;
    if (driver().cuFuncGetModule(&module, function) == CUDA_SUCCESS) return module;
    return module_of(reinterpret_cast<CUkernel>(function));
  }

  std::mutex mutex_;
  int users_ = 0;
  CUpti_SubscriberHandle subscriber_ = nullptr;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
