#pragma once

// Running one's own kernels on the current stream.

#include <reprise/detail/api/launch.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cpu/kernel_names.hpp>
#include <reprise/device.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace reprise::inline REPRISE_ABI {

/// A functor for `for_each_index`: it is copied as bytes, and called with each index.
template <class F>
concept IndexFunctor = std::is_trivially_copyable_v<F> && std::invocable<const F&, std::int64_t>;

/// Queues `functor(i)` for each `i` below `count`, in any order, on the device's current stream.
/// Mark its call operator `REPRISE_HOST_DEVICE`, and it runs on both tags; `gpu` needs nvcc. Throws
/// `ArgumentError` for a negative count.
template <DeviceTag Tag = gpu<>, IndexFunctor Functor>
void for_each_index(std::int64_t count, const Functor& functor, DeviceOrOrdinal<Tag> device = {}) {
  using B = detail::BackendOf<Tag>;
  if (count < 0) throw ArgumentError(detail::text("for_each_index got the negative count ", count));
  auto& stream = *detail::Context<B>::of(device.index()).current_stream();
  if (count != 0) detail::IndexLauncher<B>::run(stream, count, functor);
}

#if REPRISE_WITH_CUDA

/// The arguments between `<<<` and `>>>`, except for the stream.
struct LaunchConfig {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
};

/// Launches a `__global__` function on the current stream. A tensor or pinned buffer may be passed
/// for a pointer: it counts as read if the parameter points to const, else as written. An empty
/// grid does nothing, and the kernel's limit on shared memory is raised as needed. Throws
/// `ArgumentError` for a tensor on another GPU, and `CudaError` if the launch fails.
template <class... Parameters, class... Arguments>
  requires(sizeof...(Parameters) == sizeof...(Arguments))
static void launch(void (*kernel)(Parameters...), const LaunchConfig& config,
                   Arguments&&... arguments) {
  auto& stream = *detail::ContextOf<gpu<>>::of(Device<>().index()).current_stream();
  detail::launch_on(
      stream, kernel, config.grid, config.block, config.shared_bytes,
      detail::kernel_argument<Parameters>(std::forward<Arguments>(arguments), stream)...);
}

#endif
}  // namespace reprise::inline REPRISE_ABI

/// At namespace scope, names a functor so that `cpu` executables that use it can be saved. The
/// loading program must register it too. GPU kernels travel in the file, and need no name.
#define REPRISE_REGISTER_KERNEL(name, ...)                                                 \
  [[maybe_unused]] static const bool REPRISE_DETAIL_UNIQUE(reprise_kernel_, __COUNTER__) = \
      ::reprise::detail::host::KernelRegistry<>::instance().add(                           \
          name, ::reprise::detail::host::kernel_for<__VA_ARGS__>)
