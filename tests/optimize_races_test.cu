// Functions that are built to race on a GPU, if `optimize` breaks one of its rules. Each has a slow
// writer, and is optimized with the widest order and every early launch.

#include <reprise/launch.hpp>

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <tuple>
#include <vector>

#include "support/functions.hpp"
#include "support/optimizing.hpp"

#ifdef __CUDACC__

namespace optimize_races_test {
namespace {

using namespace rp::test;
using Tensor = Floats<Gpu>;

__device__ std::uint64_t now() {
  std::uint64_t nanoseconds = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds)::"memory");
  return nanoseconds;
}

__device__ void dawdle() {
  for (const std::uint64_t start = now(); now() - start < 30'000;) {
  }
}

__global__ void write_slowly(float* target, const float* source) {
  dawdle();
  *target = *source + 1;
}

__global__ void copy_one(float* target, const float* source) { *target = *source; }

__global__ void write_third_slowly(float* target, const float* source) {
  dawdle();
  target[2] = *source + 1;
}

__global__ void copy_previous(float* target, const float* source) { *target = source[-1]; }

__device__ float talked_through;
__constant__ float constant_value;

__global__ void write_variable(const float* source) {
  dawdle();
  talked_through = *source + 1;
}
__global__ void read_variable(float* target) { *target = talked_through; }
__global__ void read_constant(float* target) { *target = constant_value; }
__global__ void read_table(float* target, const float* const* table) { *target = **table; }
__global__ void read_inverted(float* target, std::uint64_t inverted) {
  *target = *reinterpret_cast<const float*>(~inverted);
}
__global__ void read_offset(float* target, const float* base, const std::int64_t* offset) {
  *target = base[*offset];
}
__global__ void read_texture(float* target, cudaTextureObject_t texture) {
  *target = tex1Dfetch<float>(texture, 0);
}

__global__ void flag_nan(float* flag, const float* source) {
  dawdle();
  if (isnan(*source)) *flag = 1;
}

__global__ void exit_at_once(float* target, int count) {
  if (count != 0) *target = 0;
}

/// Each block waits for all the others, for 20 ms at most. One that gives up writes 1.
__global__ void meet(unsigned* arrived, float* gave_up) {
  if (threadIdx.x != 0) return;
  atomicAdd(arrived, 1);
  for (const std::uint64_t start = now(); atomicAdd(arrived, 0) < gridDim.x;) {
    if (now() - start < 20'000'000) continue;
    *gave_up = 1;
    return;
  }
}

template <class Kernel, class... Arguments>
void once(Kernel kernel, Arguments... arguments) {
  rp::launch(kernel, {1, 1}, arguments...);
}

/// `work(x, out)` gets a copy of the input, since readers of an input have a rule of their own.
template <class Work>
rp::Executable<> racing(Work work, const rp::CompileOptions<>& options = {}) {
  const auto function = [&](std::span<const rp::AnyTensor<>> inputs) {
    const Tensor x = rp::empty<float>({1});
    Tensor out = rp::empty<float>({1});
    once(copy_one, x.data(), inputs[0].as<float>().as_const().data());
    work(x.as_const().data(), out.data());
    return out;
  };
  return compile_untimed(function, options, {rp::InputInfo<float>{"x", {1}}});
}

void check_adds_one(const rp::Executable<>& executable) {
  for (int call = 0; call < 200; ++call) {
    const auto x = static_cast<float>(10 * call);
    REQUIRE(values(executable(floats<Gpu>({x}))) == Values{x + 1});
  }
}

}  // namespace

TEST_CASE("race: a reader waits for a slow writer", "[optimize]") {
  require_saving<Gpu>();
  const auto fast = compiled_then_loaded(racing([](const float* x, float* out) {
    const Tensor between = rp::empty<float>({1});
    once(write_slowly, between.data(), x);
    once(copy_one, out, between.data());
  }));
  CHECK(tuning_of(fast).early_launch);
  check_adds_one(fast);
}

TEST_CASE("race: a kernel whose blocks all exit at once passes the wait on", "[optimize]") {
  require_saving<Gpu>();
  check_adds_one(racing([](const float* x, float* out) {
    const Tensor between = rp::empty<float>({1});
    once(write_slowly, between.data(), x);
    rp::launch(exit_at_once, {64, 32}, between.data(), 0);
    once(copy_one, out, between.data());
  }));
}

TEST_CASE("race: a __constant__ that the graph writes is never stale", "[optimize]") {
  require_saving<Gpu>();
  float* constant = nullptr;
  REQUIRE(cudaGetSymbolAddress(reinterpret_cast<void**>(&constant), constant_value) == cudaSuccess);
  const bool by_copy = GENERATE(false, true);
  check_adds_one(racing([&](const float* x, float* out) {
    const Tensor between = rp::empty<float>({1});
    once(read_constant, out);  // so that the old value is in the cache
    once(write_slowly, by_copy ? between.data() : constant, x);
    if (by_copy)
      cudaMemcpyAsync(constant, between.data(), 4, cudaMemcpyDeviceToDevice, native_stream());
    once(read_constant, out);
  }));
}

TEST_CASE("race: a flag that is written only for a NaN keeps its order", "[optimize]") {
  require_saving<Gpu>();
  const Tensor flag = floats<Gpu>({0});
  const bool called_a_weight = GENERATE(false, true);
  const auto fast = racing(
      [&, raw = flag.data()](const float* x, float* out) {
        once(flag_nan, raw, x);
        once(copy_one, out, raw);
      },
      called_a_weight ? rp::CompileOptions<>{.weights = {{"flag", flag}}}
                      : rp::CompileOptions<>{.state = {{"flag", flag}}});
  for (int call = 0; call < 50; ++call) {
    rp::copy(flag, Values{0});
    REQUIRE(values(fast(floats<Gpu>({std::numeric_limits<float>::quiet_NaN()}))) == Values{1});
  }
}

TEST_CASE("race: kernels may talk through a __device__ variable", "[optimize]") {
  require_saving<Gpu>();
  check_adds_one(compiled_then_loaded(racing([](const float* x, float* out) {
    once(write_variable, x);
    once(read_variable, out);
  })));
}

TEST_CASE("race: kernels may talk through a table of pointers", "[optimize]") {
  require_saving<Gpu>();
  const Tensor state = floats<Gpu>({0});
  const Tensor unused = floats<Gpu>({0});
  // The table leads to the state only after `compile`, so no trial run can show the way.
  const auto table = table_of<Gpu>({unused.data()});
  const auto fast = racing(
      [&](const float* x, float* out) {
        once(write_slowly, state.data(), x);
        once(read_table, out, reinterpret_cast<const float* const*>(table.as_const().data()));
      },
      {.weights = {{"table", table}}, .state = {{"state", state}}});
  rp::copy(table, table_of<Gpu>({state.data()}));
  check_adds_one(fast);
}

TEST_CASE("race: kernels may talk through the distance between two tensors", "[optimize]") {
  require_saving<Gpu>();
  const Tensor state = floats<Gpu>({0});
  const Tensor base = floats<Gpu>({0});
  const auto offset = rp::zeros<std::int64_t>({1});
  const auto fast = racing(
      [&](const float* x, float* out) {
        once(write_slowly, state.data(), x);
        once(read_offset, out, base.as_const().data(), offset.as_const().data());
      },
      {.weights = {{"base", base}, {"offset", offset}}, .state = {{"state", state}}});
  rp::copy(offset, std::vector<std::int64_t>{state.data() - base.data()});
  check_adds_one(fast);
}

TEST_CASE("race: kernels may talk through an encoded pointer", "[optimize]") {
  require_saving<Gpu>();
  const Tensor state = floats<Gpu>({0});
  check_adds_one(racing(
      [&](const float* x, float* out) {
        once(write_slowly, state.data(), x);
        once(read_inverted, out, ~rp::detail::address_of(state.data()));
      },
      {.state = {{"state", state}}}));
}

TEST_CASE("race: kernels may talk through a texture", "[optimize]") {
  require_saving<Gpu>();
  const Tensor state = floats<Gpu>({0});
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {state.data(), cudaCreateChannelDesc<float>(), sizeof(float)};
  const cudaTextureDesc plain{};
  cudaTextureObject_t texture = 0;
  REQUIRE(cudaCreateTextureObject(&texture, &resource, &plain, nullptr) == cudaSuccess);
  const std::shared_ptr<void> owner(nullptr, [&](void*) { cudaDestroyTextureObject(texture); });
  check_adds_one(racing(
      [&](const float* x, float* out) {
        once(write_slowly, state.data(), x);
        once(read_texture, out, texture);
      },
      {.state = {{"state", state}}}));
}

TEST_CASE("race: overlapping slices are one place", "[optimize]") {
  require_saving<Gpu>();
  const Tensor whole = floats<Gpu>({0, 0, 0, 0});
  const Tensor front = whole.slice(0, 3);
  const Tensor back = whole.slice(2, 4);
  check_adds_one(compiled_then_loaded(racing(
      [&](const float* x, float* out) {
        once(write_third_slowly, front.data(), x);
        once(copy_previous, out, back.data() + 1);
      },
      {.state = {{"front", front}, {"back", back}}})));
}

TEST_CASE("race: two kernels with a barrier between blocks never overlap", "[optimize]") {
  require_saving<Gpu>();
  const auto blocks = static_cast<unsigned>(2 * Backend<Gpu>::multiprocessors(0));
  const auto fast = racing([&](const float* /*x*/, float* out) {
    const auto arrived = std::tuple(rp::zeros<std::uint32_t>({1}), rp::zeros<std::uint32_t>({1}));
    const auto gave_up = std::tuple(rp::zeros<float>({1}), rp::zeros<float>({1}));
    rp::launch(meet, {blocks, 1024}, get<0>(arrived), get<0>(gave_up));
    rp::launch(meet, {blocks, 1024}, get<1>(arrived), get<1>(gave_up));
    once(copy_one, out, (get<0>(gave_up) + get<1>(gave_up)).data());
  });
  CHECK(critical_path_of(fast) == 5);  // a fill, both barriers, the sum and the copy
  for (int call = 0; call < 50; ++call) REQUIRE(values(fast(floats<Gpu>({0}))) == Values{0});
}

}  // namespace optimize_races_test

#endif
