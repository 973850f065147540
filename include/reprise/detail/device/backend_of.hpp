#pragma once

// Every file that includes a stream or a tensor gets both back ends, and nvcc compiles an inline
// function three times whether or not it is called. So the larger classes of the `cpu` back end are
// `template <class = void>`, which defers compiling them until they are used.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cpu/backend.hpp>
#include <reprise/error.hpp>
#include <reprise/ipc_event_handle.hpp>
#include <reprise/tags.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/backend.hpp>
#endif

#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

#if REPRISE_WITH_CUDA
using GpuBackend = CudaBackend;
#else
/// Lets code that names a `gpu` tag compile without a toolkit. It has no devices, and everything
/// else needs one first, so no inherited function ever runs.
struct REPRISE_DETAIL_VISIBLE GpuBackend : CpuBackend {
  static constexpr const char* name = "gpu";
  static int device_count() noexcept { return 0; }
  [[noreturn]] static void require_devices() {
    throw CudaError(
        "this program was built without CUDA, so it has no driver to call; build with "
        "REPRISE_WITH_CUDA, or use the cpu tag",
        0);
  }
  [[noreturn]] static int current_device() { require_devices(); }
  [[noreturn]] static StreamInfo describe(Stream /*stream*/) { require_devices(); }
  [[noreturn]] static IpcEventHandle export_event(Event /*event*/) { require_devices(); }
  [[noreturn]] static Event import_event(int /*device*/, const IpcEventHandle& /*handle*/) {
    require_devices();
  }
  [[noreturn]] static bool is_capturing(Stream /*stream*/) { require_devices(); }
  [[noreturn]] static int device_of(const void* /*pointer*/) { require_devices(); }
};
#endif

template <DeviceTag Tag>
using BackendOf = std::conditional_t<GpuTag<Tag>, GpuBackend, CpuBackend>;

}  // namespace reprise::inline REPRISE_ABI::detail
