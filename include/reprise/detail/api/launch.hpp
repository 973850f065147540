#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/kernels.hpp>
#endif

namespace reprise::inline REPRISE_ABI::detail {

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
    Scope<B>::forbid_escape(stream);
    Bytes params(host::kernel_for<Functor>.param_bytes);
    write_at(params, 0, count);
    Functor copy = functor;
    clear_padding(copy);
    write_at(params, 8, copy);
    B::submit(stream.handle(), {KernelOp{}, std::move(params)}, &host::kernel_for<Functor>);
  }
};

#if REPRISE_WITH_CUDA

template <class T>
inline constexpr bool holds_view = false;
template <class T, class Tag>
inline constexpr bool holds_view<Tensor<T, Tag>> = true;
template <class T, class Tag>
inline constexpr bool holds_view<PinnedBuffer<T, Tag>> = true;

/// `pending` lasts until the end of the expression that launches the kernel.
template <class Parameter, class Argument>
Parameter kernel_argument(Argument&& argument, StreamState<CudaBackend>& stream,
                          [[maybe_unused]] PendingWrite&& pending = {}) {
  if constexpr (holds_view<std::remove_cvref_t<Argument>>) {
    using Pointee = std::remove_pointer_t<Parameter>;
    const auto& view = Inside::of(argument);
    if (view.held().kind() == MemoryKind::device && view.device() != stream.device()) {
      throw ArgumentError(text("a kernel for gpu:", stream.device(), " was given a tensor on gpu:",
                               view.device(), "; use a DeviceGuard"));
    }
    if (!std::is_const_v<Pointee>) pending.begin(view.held().lock_for_write());
    return reinterpret_cast<decltype(argument.data())>(
        view.expose(stream, std::is_const_v<Pointee> ? Access::read : Access::write));
  } else {
    return std::forward<Argument>(argument);
  }
}

// This and `reprise::launch` are static: each shared library may have a copy of the CUDA runtime,
// which alone knows that library's kernels.
template <class... Parameters>
static void launch_on(StreamState<CudaBackend>& stream, void (*kernel)(Parameters...), dim3 grid,
                      dim3 block, std::size_t shared_bytes,
                      std::type_identity_t<Parameters>... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  Scope<CudaBackend>::forbid_escape(stream);
  const CudaBackend::OnDevice on(stream.device());
  const auto* function = reinterpret_cast<const void*>(kernel);
  if (shared_bytes != 0) {
    cudaFunction_t loaded = nullptr;
    cuda::check(cudaGetFuncBySymbol(&loaded, function), "cudaGetFuncBySymbol");
    cuda::allow_shared_bytes(loaded, shared_bytes);
  }
  (clear_padding(arguments), ...);
  std::array<void*, sizeof...(Parameters)> pointers{&arguments...};
  cuda::check(
      cudaLaunchKernel(function, grid, block, pointers.data(), shared_bytes, stream.handle()),
      "cudaLaunchKernel");
}

#ifdef __CUDACC__

template <class Functor>
__global__ void index_kernel(std::int64_t count, Functor functor) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
#pragma unroll 1  // most threads loop once, and unrolling would cost each a 64-bit division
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
    launch_on(stream, index_kernel<Functor>, grid, block, 0, count, functor);
  }
};

#endif
#endif

}  // namespace reprise::inline REPRISE_ABI::detail
