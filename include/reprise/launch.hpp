#pragma once

// Running one's own kernels on the current stream.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cpu/kernel_names.hpp>
#include <reprise/device.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/tensor.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/kernels.hpp>
#endif

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

namespace reprise {

/// A functor for `for_each_index`: flat bytes, called with each index.
template <class F>
concept IndexFunctor = std::is_trivially_copyable_v<F> && std::invocable<const F&, std::int64_t>;

namespace detail {

/// Specialised for each back end, rather than branching on `__CUDACC__` in one body, which would
/// let link order choose between two.
template <class B>
struct IndexLauncher {
  static_assert(sizeof(B) == 0, "reprise: a kernel for a gpu tag must be compiled by nvcc");
};

template <std::derived_from<CpuBackend> B>
struct IndexLauncher<B> {
  template <class Functor>
  static void run(StreamState<B>& stream, std::int64_t count, const Functor& functor) {
    Bytes params(host::kernel_for<Functor>.param_bytes);
    write_at(params, 0, count);
    write_at(params, 8, functor);
    B::submit(stream.handle(), {KernelOp{}, std::move(params)}, &host::kernel_for<Functor>);
  }
};

}  // namespace detail

/// Queues `functor(i)` for each `i` below `count`, in any order, on the device's current stream.
/// Mark its call operator `REPRISE_HOST_DEVICE`, and it runs on both tags; `gpu` needs nvcc.
template <DeviceTag Tag = gpu<>, IndexFunctor Functor>
void for_each_index(std::int64_t count, const Functor& functor, DeviceOrOrdinal<Tag> device = {}) {
  using B = detail::BackendOf<Tag>;
  if (count < 0) throw ArgumentError(detail::text("for_each_index got the negative count ", count));
  auto& stream = *detail::Context<B>::of(device.index()).current_stream();
  if (count != 0) detail::IndexLauncher<B>::run(stream, count, functor);
}

#if REPRISE_WITH_CUDA

/// What goes between `<<<` and `>>>`, but for the stream.
struct LaunchConfig {
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes = 0;
};

namespace detail {

template <class T>
inline constexpr bool holds_view = false;
template <class T, class Tag>
inline constexpr bool holds_view<Tensor<T, Tag>> = true;
template <class T, class Tag>
inline constexpr bool holds_view<PinnedBuffer<T, Tag>> = true;

template <class Parameter, class Argument>
Parameter kernel_argument(Argument&& argument, StreamState<CudaBackend>& stream) {
  if constexpr (holds_view<std::remove_cvref_t<Argument>>) {
    using Pointee = std::remove_pointer_t<Parameter>;
    const auto& view = Inside::of(argument);
    if (view.held().kind() == MemoryKind::device && view.device() != stream.device()) {
      throw ArgumentError(text("a kernel for gpu:", stream.device(), " was given a tensor on gpu:",
                               view.device(), "; use a DeviceGuard"));
    }
    return reinterpret_cast<decltype(argument.data())>(
        view.use(stream, std::is_const_v<Pointee> ? Access::read : Access::write));
  } else {
    return std::forward<Argument>(argument);
  }
}

// This and `launch` are static: each shared library may have a copy of the CUDA runtime,
// which alone knows that library's kernels.
template <class... Parameters>
static void launch_on(StreamState<CudaBackend>& stream, void (*kernel)(Parameters...),
                      const LaunchConfig& config, std::type_identity_t<Parameters>... arguments) {
  if (config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0) return;
  const CudaBackend::OnDevice on(stream.device());
  const auto* function = reinterpret_cast<const void*>(kernel);
  if (config.shared_bytes != 0) {
    cudaFunction_t loaded = nullptr;
    cuda::check(cudaGetFuncBySymbol(&loaded, function), "cudaGetFuncBySymbol");
    cuda::allow_shared_bytes(loaded, config.shared_bytes);
  }
  std::array<void*, sizeof...(Parameters)> pointers{&arguments...};
  cuda::check(cudaLaunchKernel(function, config.grid, config.block, pointers.data(),
                               config.shared_bytes, stream.handle()),
              "cudaLaunchKernel");
}

#ifdef __CUDACC__

template <class Functor>
__global__ void index_kernel(std::int64_t count, Functor functor) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1  // most threads take one turn, and unrolling would cost each a 64-bit division
  for (auto i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    functor(i);
  }
}

template <>
struct IndexLauncher<CudaBackend> {
  template <class Functor>
  static void run(StreamState<CudaBackend>& stream, std::int64_t count, const Functor& functor) {
    constexpr unsigned block = 256;
    const auto grid =
        static_cast<unsigned>(std::min<std::int64_t>((count - 1) / block + 1, 1 << 16));
    launch_on(stream, index_kernel<Functor>, {grid, block}, count, functor);
  }
};

#endif
}  // namespace detail

/// Launches a `__global__` function on the current stream. A tensor or pinned buffer may stand for
/// a pointer, and is read if that points to const, else written. An empty grid does nothing, and
/// the kernel's limit on shared memory is raised as needed.
template <class... Parameters, class... Arguments>
  requires(sizeof...(Parameters) == sizeof...(Arguments))
static void launch(void (*kernel)(Parameters...), const LaunchConfig& config,
                   Arguments&&... arguments) {
  auto& stream = *detail::ContextOf<gpu<>>::of(Device<>().index()).current_stream();
  detail::launch_on(
      stream, kernel, config,
      detail::kernel_argument<Parameters>(std::forward<Arguments>(arguments), stream)...);
}

#endif
}  // namespace reprise

/// At namespace scope, names a functor so that `cpu` executables that use it can be saved. The
/// loading program must register it too. GPU kernels travel in the file, and need no name.
#define REPRISE_REGISTER_KERNEL(name, ...)                                                 \
  [[maybe_unused]] static const bool REPRISE_DETAIL_UNIQUE(reprise_kernel_, __COUNTER__) = \
      ::reprise::detail::host::KernelNames::instance().add(                                \
          name, ::reprise::detail::host::kernel_for<__VA_ARGS__>)
