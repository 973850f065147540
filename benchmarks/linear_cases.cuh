#pragma once

// Linear(2, 3) on a batch of two: so little work that the time is all overhead. One nvcc unit
// includes this. frameworks.py has the same cases for PyTorch and CuPy.

#include <reprise/bench/device.hpp>
#include <reprise/blas.hpp>
#include <reprise/compile.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "on_gpu.hpp"
#include "saved.hpp"

// NOLINTBEGIN(misc-definitions-in-headers)
namespace benchmarks::linear {

namespace rp = reprise;
using rp::bench::Mode;
using rp::bench::State;

template <class Tag>
struct Layer {
  using Floats = rp::Tensor<float, Tag>;

  static const Layer& get() {
    static const Layer layer;
    return layer;
  }

  static Floats apply(const Floats& x) { return rp::linear(x, get().weight, get().bias); }

  static Floats input(float value) { return rp::full<float, Tag>({2, 2}, value); }

  Floats weight = Floats::from_host({0, 1, 2, 3, 4, 5}, {3, 2});
  Floats bias = Floats::from_host({0, 1, 2}, {3});
  std::array<Floats, 5> inputs{input(1), input(2), input(3), input(4), input(5)};
};

/// Times `call` with another input each time. The last output lives until the next one exists, so
/// that address changes too. With `Calls` above 1, an iteration is that many and then a wait.
template <class Tag, int Calls, class Call>
void measure(State& state, const Call& call) {
  const auto& inputs = Layer<Tag>::get().inputs;
  const rp::Stream<Tag> stream = rp::current_stream<Tag>();
  rp::Tensor<float, Tag> output = call(inputs[0]);
  if (output.to_vector() != std::vector<float>{1, 6, 11, 1, 6, 11}) {
    throw rp::Error("Linear(2, 3) gave a wrong result");
  }
  state.synchronize_with(stream);
  std::size_t next = 0;
  for (auto _ : state) {
    for (int i = 0; i < Calls; ++i) {
      rp::Tensor<float, Tag> fresh = call(inputs[next]);
      output = std::move(fresh);
      next = next + 1 == inputs.size() ? 0 : next + 1;
    }
    if constexpr (Calls > 1) stream.synchronize();
  }
}

template <class Tag, int Calls>
void eager(State& state) {
  measure<Tag, Calls>(state, Layer<Tag>::apply);
}

#if REPRISE_WITH_CUDA

using Floats = rp::Tensor<float>;
using GpuLayer = Layer<rp::gpu<>>;

__global__ void fused_kernel(const float* x, const float* weight, const float* bias, float* out) {
  const unsigned row = threadIdx.x / 3;
  const unsigned column = threadIdx.x % 3;
  out[threadIdx.x] =
      x[2 * row] * weight[2 * column] + x[2 * row + 1] * weight[2 * column + 1] + bias[column];
}

/// The layer as the smallest kernel that does it, which shows what cuBLAS's costs.
Floats apply_fused(const Floats& x) {
  Floats out = rp::empty<float>({2, 3});
  rp::launch(fused_kernel, {1, 6}, x, GpuLayer::get().weight, GpuLayer::get().bias, out);
  return out;
}

rp::Executable<> compile(Floats (*apply)(const Floats&)) {
  GpuLayer::get();  // its tensors must not be made inside the function
  return rp::compile([apply](const Floats& x) { return apply(x); },
                     rp::InputInfo<float>{"x", {2, 2}});
}

/// The same kernel, in a graph that is launched at fixed addresses. It is captured with no tensor
/// operation, since a graph that keeps tensors alive is slower to launch.
template <int Calls>
void at_floor(State& state) {
  using rp::detail::cuda::Cublas;
  using rp::detail::cuda::PlainGraph;
  const rp::Stream<> stream = rp::current_stream();
  cudaStream_t handle = stream.native_handle();
  static const Floats out = rp::empty<float>({2, 3});
  static const auto workspace = rp::empty<std::uint8_t>({Cublas::workspace_bytes});
  static PlainGraph graph = [&] {
    const GpuLayer& layer = GpuLayer::get();
    const rp::detail::Product<float> product{
        out.data(), layer.inputs[0].data(), layer.weight.data(), 2, 3, true, false};
    const auto apply = [&, bias = layer.bias.data(),
                        room = reinterpret_cast<std::byte*>(workspace.data())] {
      if (!Cublas().multiply_and_add(product, bias, 2, room, handle))
        throw rp::Error("cuBLASLt has no kernel for Linear(2, 3)");
    };
    apply();  // cuBLAS starts outside the capture
    stream.synchronize();
    PlainGraph::begin_capture(handle);
    try {
      apply();
    } catch (...) {
      PlainGraph::abandon_capture(handle);
      throw;
    }
    return PlainGraph(handle);
  }();
  state.synchronize_with(stream);
  for (auto _ : state) {
    for (int i = 0; i < Calls; ++i) graph.launch(handle);
    if constexpr (Calls > 1) rp::detail::cuda::check(cudaStreamSynchronize(handle), "synchronize");
  }
}

template <int Calls, bool Fused = false>
void loaded(State& state) {
  const auto& executable = benchmarks::loaded(Fused ? "linear_fused" : "linear");
  measure<rp::gpu<>, Calls>(state, [&](const Floats& x) -> Floats { return executable(x); });
}

void on_device(State& state) {
  rp::bench::time_on(state, rp::current_stream());
  loaded<1>(state);
}

#endif

REPRISE_BENCHMARK(REPRISE_ON_GPU(at_floor<1>))->name("linear/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(loaded<1>))->name("linear/reprise")->baseline("linear/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(loaded<1, true>))->name("linear/fused")->baseline("linear/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(eager<rp::gpu<>, 1>))
    ->name("linear/eager")
    ->baseline("linear/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(at_floor<10>))->name("linear/ten/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(loaded<10>))
    ->name("linear/ten/reprise")
    ->baseline("linear/ten/floor");
REPRISE_BENCHMARK(REPRISE_ON_GPU(on_device))
    ->name("linear/device")
    ->modes({Mode::batch, Mode::cold, Mode::graph});
REPRISE_BENCHMARK(eager<rp::cpu, 10>)->name("linear/ten/eager/cpu");

}  // namespace benchmarks::linear
// NOLINTEND(misc-definitions-in-headers)
