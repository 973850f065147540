// What `optimize` does on a GPU, and that such an executable is still like any other.

#include <reprise/bundle.hpp>
#include <reprise/launch.hpp>
#include <reprise/saved_file.hpp>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>
#include <thread>
#include <tuple>
#include <vector>

#include "support/adopting.hpp"
#include "support/functions.hpp"
#include "support/optimizing.hpp"

#ifdef __CUDACC__

namespace optimize_tuning_test {
namespace {

using namespace rp::test;
using Tensor = Floats<Gpu>;

/// `out = in + 1`, after a while.
__global__ void add_one_slowly(float* out, const float* in) {
  for (const long long start = clock64(); clock64() - start < 100'000;) {
  }
  *out = *in + 1;
}

__device__ float calls_so_far;
__global__ void add_count(float* out) { *out += calls_so_far++; }

Tensor slow_step(const Tensor& x) {
  Tensor out = rp::empty<float>({1});
  rp::launch(add_one_slowly, {1, 1}, out, x);
  return out;
}

Tensor two_branches(const Tensor& x) {
  const Tensor left = slow_step(x);
  return left + slow_step(x);
}

Tensor long_chain(Tensor x) {
  for (int i = 0; i < 100; ++i) x = x + 1;
  return x;
}

/// How many of the edges are programmatic when the executable is launched.
std::ptrdiff_t early_edges(const rp::Executable<>& executable) {
  rp::detail::Plan plan = plan_of(executable);
  const auto& bindings = rp::detail::Inside::of(executable).engine->bindings();
  std::vector<rp::detail::KernelHandle> kernels = bindings.kernels;
  launch_early(plan.graph, tuning_of(executable), bindings.patched, kernels);
  return std::ranges::count(plan.graph.edges, rp::detail::programmatic, &rp::detail::Edge::type);
}

rp::Executable<> untimed_chain() {
  const auto function = [](std::span<const rp::AnyTensor<>> x) {
    return long_chain(x[0].as<float>());
  };
  return compile_untimed(function, rp::CompileOptions<>{}, {rp::InputInfo<float>{"x", {1}}});
}

void check_adds(const rp::Executable<>& executable, float step) {
  for (int call = 0; call < 20; ++call) {
    const auto x = static_cast<float>(call);
    REQUIRE(values(executable(floats<Gpu>({x}))) == Values{x + step});
  }
}

}  // namespace

TEST_CASE("tuning finds branches, once for all the shapes that are alike", "[optimize]") {
  require_saving<Gpu>();
  int rounds = 0;
  const auto count = [&](std::uint64_t done, std::uint64_t total) {
    rounds += done == total ? 1 : 0;
  };
  const auto function = [](const Tensor& x) { return two_branches(x.slice(0, 1)); };
  const auto fast = compiled_then_loaded(
      rp::compile(function, {.optimize = true, .early_launch = false, .tuning_progress = count},
                  rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 50)}}));
  CHECK(rounds == 1);
  CHECK(critical_path_of(fast, 49) == 2);
  CHECK(tuning_of(fast).optimized_ns < tuning_of(fast).captured_ns);
  CHECK(early_edges(fast) == 0);
  CHECK(values(fast(floats<Gpu>(Values(50, 3)))) == Values{8});
}

TEST_CASE("optimize says that it needs a recorder", "[.][no_recorder]") {
  require_device();
  CHECK_ERROR(rp::compile(two_branches, {.optimize = true}, rp::InputInfo<float>{"x", {1}}),
              rp::CaptureError, "no reprise::Recorder saw its code");
}

TEST_CASE("tuning leaves state as it was, even if it is stopped", "[optimize]") {
  require_saving<Gpu>();
  const Tensor total = floats<Gpu>({5});
  const auto function = [&](const Tensor& x) { rp::copy(total, long_chain(total) + x); };
  rp::CompileOptions<> options{.state = {{"total", total}}, .optimize = true};
  const auto fast = rp::compile(function, options, rp::InputInfo<float>{"x", {1}});
  options.tuning_progress = [](std::uint64_t, std::uint64_t) { throw std::logic_error("enough"); };
  CHECK_THROWS_AS(rp::compile(function, options, rp::InputInfo<float>{"x", {1}}), std::logic_error);
  CHECK(values(total) == Values{5});
  fast(floats<Gpu>({2}));
  CHECK(values(total) == Values{107});
}

TEST_CASE("a file holds its kernels unpatched, and may be loaded so", "[optimize]") {
  require_saving<Gpu>();
  const TemporaryFile plain;
  const TemporaryFile first;
  const TemporaryFile second;
  rp::compile(long_chain, rp::InputInfo<float>{"x", {1}}).save(plain.path());
  untimed_chain().save(first.path());
  const auto unpatched = rp::Executable<>::load(first.path(), {.early_launch = false});
  CHECK(early_edges(unpatched) == 0);
  check_adds(unpatched, 100);

  rp::Executable<>::load(first.path()).save(second.path());
  const auto code_in = [](const TemporaryFile& file) {
    const rp::SavedFile saved(file.path());
    return rp::detail::Inside::of(saved).package->code;
  };
  CHECK(code_in(first) == code_in(plain));
  CHECK(code_in(second) == code_in(plain));
  const auto again = rp::Executable<>::load(second.path());
  CHECK(early_edges(again) == 99);
  check_adds(again, 100);
}

TEST_CASE("an executable that launches early nests, and serves several streams", "[optimize]") {
  require_saving<Gpu>();
  const auto inner = compiled_then_loaded(untimed_chain());
  const auto twice = [&](const Tensor& x) { return inner(rp::as<float>(inner(x))); };
  check_adds(reloaded(rp::compile(twice, {.optimize = true}, rp::InputInfo<float>{"x", {1}})), 200);

  std::vector<int> right(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(right.size());
    for (int& count : right) {
      threads.emplace_back([&] {
        const rp::StreamGuard on{rp::Stream<>()};
        for (int call = 0; call < 200; ++call) {
          const auto x = static_cast<float>(call);
          count += values(inner(floats<Gpu>({x}))) == Values{x + 100} ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == std::vector(4, 200));
}

TEST_CASE("a clone with variables of its own still launches early", "[optimize]") {
  require_saving<Gpu>();
  set_symbol(calls_so_far, 0);
  const auto function = [](std::span<const rp::AnyTensor<>> x) {
    Tensor sum = long_chain(x[0].as<float>());
    rp::launch(add_count, {1, 1}, sum);
    return sum;
  };
  const auto original =
      compile_untimed(function, rp::CompileOptions<>{}, {rp::InputInfo<float>{"x", {1}}});
  const auto clone = original.clone();
  CHECK(early_edges(clone) == 99);
  for (const float expected : {100.F, 101.F}) {
    CHECK(values(original(floats<Gpu>({0}))) == Values{expected});
    CHECK(values(clone(floats<Gpu>({0}))) == Values{expected});
  }
}

TEST_CASE("copies and fills become kernels, at any length and alignment", "[optimize]") {
  require_saving<Gpu>();
  const std::int64_t skip = GENERATE(0, 2, 16);
  const auto function = [&](std::span<const rp::AnyTensor<>> inputs) {
    const auto x = inputs[0].as<std::uint16_t>();
    auto out = rp::zeros<std::uint16_t>({2 * x.size() + skip + 1});
    cudaMemcpyAsync(out.data() + skip / 2, x.as_const().data(), 2 * x.size(),
                    cudaMemcpyDeviceToDevice, native_stream());
    Backend<Gpu>::fill(out.data() + skip / 2 + x.size(), 0x1234,
                       {2, static_cast<std::uint64_t>(x.size())}, native_stream());
    return out;
  };
  const std::vector<std::int64_t> lengths{1, 7, 8, 9, 2048, 2049, 100'003};
  const auto fast = compiled_then_loaded(
      compile_untimed(function, rp::CompileOptions<>{},
                      {rp::InputInfo<std::uint16_t>{"x", {rp::Dim::of("n", lengths)}}}));
  CHECK(early_edges(fast) == 2);
  for (const std::int64_t length : lengths) {
    std::vector<std::uint16_t> x(static_cast<std::size_t>(length));
    std::iota(x.begin(), x.end(), std::uint16_t{1});
    std::vector<std::uint16_t> expected(static_cast<std::size_t>(2 * length + skip + 1));
    std::fill_n(std::ranges::copy(x, expected.begin() + skip / 2).out, length, 0x1234);
    const auto input = rp::Tensor<std::uint16_t>::from_host(x, {length});
    REQUIRE(rp::as<std::uint16_t>(fast(input)).to_vector() == expected);
  }
}

TEST_CASE("adopt runs branches side by side if it is given their temporaries", "[optimize]") {
  require_saving<Gpu>();
  const Tensor x = floats<Gpu>({1});
  const Tensor y = floats<Gpu>({0});
  const Tensor pool = rp::zeros<float>({4});
  const Tensor left = pool.slice(0, 1);
  const Tensor right = pool.slice(1, 2);
  const Tensor start = pool.slice(2, 3);
  const auto work = [&] {
    rp::copy(start, x);
    rp::launch(add_one_slowly, {1, 1}, left, start);
    rp::launch(add_one_slowly, {1, 1}, right, start);
    rp::for_each_index(1, Accumulate{left.data(), right.data()});
    rp::copy(y, left);
  };
  rp::AdoptOptions<> options{.scratch = {pool}, .optimize = true};
  const bool given = GENERATE(false, true);
  if (given) options.temporaries = {left, right, start};
  const auto fast = compiled_then_loaded(adopt_work<Gpu>(work, {{"x", x}}, {{"y", y}}, options));
  CHECK(critical_path_of(fast) == (given ? 4 : 5));
  for (const float input : {5.F, 6.F, 7.F})
    CHECK(values(fast(floats<Gpu>({input}))) == Values{2 * input + 2});

  // An input that lies in scratch, which the graph then reuses, is copied.
  const auto reusing = [&] {
    rp::launch(add_one_slowly, {1, 1}, left, start);
    rp::launch(add_one_slowly, {1, 1}, right, start);
    rp::launch(add_one_slowly, {1, 1}, start, left);
    rp::for_each_index(1, Accumulate{start.data(), right.data()});
    rp::copy(y, start);
  };
  rp::copy(start, x);
  const auto copying = adopt_work<Gpu>(reusing, {{"x", start}}, {{"y", y}}, options);
  CHECK(critical_path_of(copying) == (given ? 5 : 6));
  CHECK(values(copying(floats<Gpu>({5}))) == Values{13});

  options.temporaries = {x};
  CHECK_ERROR(adopt_work<Gpu>(work, {{"x", x}}, {{"y", y}}, options), rp::ArgumentError,
              "temporary 0 does not lie within");
}

}  // namespace optimize_tuning_test

#endif
