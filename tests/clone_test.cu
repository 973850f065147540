// Clones: a copy of the state, with the same weights and code.

#include <reprise/pinned_buffer.hpp>

#include <chrono>
#include <future>
#include <optional>
#include <vector>

#include "support/bundles.hpp"

using namespace rp::test;

REPRISE_TEST_BOTH("a clone has its own state, and shares the weights", "[clone]") {
  require_device<TestType>();
  std::optional<rp::Bundle<TestType>> tally = compiled_then_loaded(make_tally<TestType>());
  const auto x = floats<TestType>({1, 1});
  (*tally)["feed"](x);
  const auto clone = tally->clone();
  CHECK(place_of(clone.weights().at("weight")) == place_of(tally->weights().at("weight")));
  CHECK(total_of(clone) == Values{12, 23});

  clone["feed"](x);
  CHECK(total_of(clone) == Values{14, 26});
  CHECK(total_of(*tally) == Values{12, 23});
  (*tally)["feed"].set_weight("weight", x);
  (*tally)["feed"](x);
  CHECK(total_of(*tally) == Values{13, 24});

  // What is only a weight to "read" is state of its bundle.
  const auto reader = clone["read"].clone();
  tally.reset();
  clone["feed"](x);
  CHECK(total_of(clone) == Values{15, 27});
  CHECK(values(reader(x)) == Values{15, 27});
  CHECK(total_of(clone.clone()) == Values{15, 27});
  CHECK(total_of(reloaded(clone)) == Values{15, 27});
}

REPRISE_TEST_BOTH("a clone has the state that queued calls leave", "[clone]") {
  require_saving<TestType>();
  const rp::Stream<TestType> stream;
  const auto counter = compiled_then_loaded(adding_to(floats<TestType>({0, 0}))).on(stream);
  const auto x = floats<TestType>({1, 2});
  counter(x);
  stream.synchronize();
  Gate gate(stream);
  counter(x);
  auto cloning = std::async(std::launch::async, [&] { return counter.clone(); });
  CHECK(cloning.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  gate.open();
  const auto clone = cloning.get();
  CHECK(clone.stream() == stream);
  CHECK(values(clone(x)) == Values{3, 6});
  CHECK(values(reloaded(clone)(x)) == Values{4, 8});
  CHECK(values(counter(x)) == Values{3, 6});
}

REPRISE_TEST_BOTH("a clone's calls do not wait for the original's", "[clone]") {
  require_device<TestType>();
  const auto tally = compiled_then_loaded(make_tally<TestType>());
  const auto clone = tally.clone();
  const rp::Stream<TestType> held;
  const rp::Stream<TestType> free;
  const auto x = floats<TestType>({1, 1});
  const rp::StreamGuard guard(free);
  tally.on(held)["feed"](x);
  CHECK(total_of(clone) == Values{10, 20});
  clone["feed"](x);
  rp::synchronize<TestType>();

  Gate gate(held);
  tally.on(held)["feed"](x);
  clone["feed"](x);
  CHECK(total_of(clone) == Values{14, 26});
  CHECK_FALSE(held.query());
}

REPRISE_TEST_BOTH("a stream that has read a weight still waits for a later write", "[clone]") {
  require_saving<TestType>();
  const auto scale = compiled_then_loaded(times(floats<TestType>({2, 3})));
  const rp::Stream<TestType> held;
  const rp::Stream<TestType> free;
  const auto clone = scale.clone().on(free);
  const auto x = floats<TestType>({1, 1});
  for (int call = 0; call < 3; ++call) CHECK(values(clone(x)) == Values{2, 3});
  scale.on(held).set_weight("weight", x);
  const auto next = floats<TestType>({4, 5});
  for (int call = 0; call < 3; ++call) CHECK(values(clone(x)) == Values{1, 1});
  rp::synchronize<TestType>();

  Gate gate(held);
  scale.on(held).set_weight("weight", next);
  const Floats<TestType> later = clone(x);
  CHECK_FALSE(free.query());
  gate.open();
  CHECK(values(later) == Values{4, 5});
}

REPRISE_TEST_BOTH("clones on threads each give what they would alone", "[clone]") {
  require_device<TestType>();
  const auto tally = compiled_then_loaded(make_tally<TestType>());
  std::vector<std::future<Values>> threads;
  for (const float step : {1.0F, 2.0F, 3.0F, 4.0F}) {
    threads.push_back(std::async(std::launch::async, [&, step] {
      const rp::Stream<TestType> stream;
      const rp::StreamGuard guard(stream);
      const auto clone = tally.clone();
      const auto x = rp::full<float, TestType>({2}, step);
      for (int i = 0; i < 100; ++i) clone["feed"](x);
      return total_of(clone);
    }));
  }
  float step = 0;
  for (auto& thread : threads) {
    ++step;
    CHECK(thread.get() == Values{10 + 200 * step, 20 + 300 * step});
  }
  CHECK(total_of(tally) == Values{10, 20});
}

REPRISE_TEST_BOTH("a clone's tables lead to its own state, and to the shared weights", "[clone]") {
  require_device<TestType>();
  const auto total = floats<TestType>({10, 20});
  const auto weight = floats<TestType>({2, 3});
  const auto to_total = table_of<TestType>({total.data() + 1});
  const auto to_weight = table_of<TestType>({weight.data()});
  const auto outer = table_of<TestType>({to_total.data(), to_weight.data()});
  const auto follow = rp::compile<TestType>([&] { return chase(outer, 2, 1); },
                                            {.weights = {{"outer", outer},
                                                         {"to_total", to_total},
                                                         {"to_weight", to_weight},
                                                         {"weight", weight},
                                                         {"total", total}}});
  const auto bundle =
      compiled_then_loaded(rp::Bundle<TestType>{{"add", adding_to(total)}, {"follow", follow}});
  const auto clone = bundle.clone();
  clone["add"](floats<TestType>({1, 1}));
  bundle["follow"].set_weight("weight", floats<TestType>({4, 5}));
  CHECK(values(clone["follow"]()) == Values{21, 4});
  CHECK(values(bundle["follow"]()) == Values{20, 4});
  CHECK(place_of(clone.weights().at("to_weight")) == place_of(bundle.weights().at("to_weight")));
  CHECK(values(reloaded(clone)["follow"]()) == Values{21, 4});
}

REPRISE_TEST_BOTH("a clone copies state that was not declared", "[clone]") {
  require_saving<TestType>();
  const auto total = floats<TestType>({0, 0});
  const auto counter = compiled_then_loaded(unary<TestType>([&](const Floats<TestType>& x) {
    total += x;
    return total + 0;
  }));
  const auto x = floats<TestType>({1, 2});
  CHECK(values(counter.clone()(x)) == Values{1, 2});
  CHECK(values(counter(x)) == Values{1, 2});
}

REPRISE_TEST_BOTH("a clone keeps together slices that one pointer reaches", "[clone]") {
  require_saving<TestType>();
  const auto all = floats<TestType>({1, 2, 3, 4});
  float* const start = all.data();
  const auto low = all.slice(0, 2);
  const auto high = all.slice(2, 4);
  const auto read_all = [&] { return plus_raw(rp::zeros<float, TestType>({4}), start); };
  SECTION("if the first is state") {
    const auto executable = compiled_then_loaded(
        rp::compile<TestType>(read_all, {.weights = {{"high", high}}, .state = {{"low", low}}}));
    CHECK(values(executable.clone()()) == Values{1, 2, 3, 4});
  }
  SECTION("or refuses if it is a weight") {
    const auto executable = compiled_then_loaded(
        rp::compile<TestType>(read_all, {.weights = {{"low", low}}, .state = {{"high", high}}}));
    CHECK_ERROR(executable.clone(), rp::CaptureError, "cannot clone the state 'high': no kernel");
  }
}

REPRISE_TEST_BOTH("a clone is refused what it could not have to itself", "[clone]") {
  require_saving<TestType>();
  const rp::PinnedBuffer<float, TestType> host(2);
  const auto to_host = unary<TestType>([&](const Floats<TestType>& x) { rp::copy(host, x); });
  CHECK_ERROR(to_host.clone(), rp::CaptureError, "pinned memory");
  const auto scale = times(floats<TestType>({2, 3}));
  CHECK_ERROR(unary<TestType>([&](const Floats<TestType>& x) { return scale.clone()(x)[0]; }),
              rp::CaptureError, "inside a function that is being compiled");
}

#if REPRISE_WITH_CUDA
namespace {

// NOLINTBEGIN(*-avoid-non-const-global-variables): module variables
__device__ float clone_count = 0;
__constant__ float clone_step = 1;
// NOLINTEND(*-avoid-non-const-global-variables)

__global__ void count_in_variable(float* out) { *out = clone_count += clone_step; }
__global__ void read_count(float* out) { *out = clone_count; }
__global__ void read_step(float* out) { *out = clone_step; }

rp::Executable<> launching_once(void (*kernel)(float*), const rp::CompileOptions<>& options = {}) {
  return rp::compile(
      [=] {
        auto out = rp::empty<float>({1});
        rp::launch(kernel, {1, 1}, out);
        return out;
      },
      options);
}

}  // namespace

TEST_CASE("a bundle shares module variables, and a clone has its own", "[clone]") {
  require_saving<Gpu>();
  set_symbol(clone_count, 10);
  set_symbol(clone_step, 2);
  const auto bundle =
      compiled_then_loaded(rp::Bundle<>{{"count", launching_once(count_in_variable)},
                                        {"read", launching_once(read_count)},
                                        {"step", launching_once(read_step)}});
  CHECK(values(bundle["count"]()) == Values{12});
  CHECK(values(bundle["read"]()) == Values{12});

  const auto clone = bundle.clone();
  CHECK(values(clone["count"]()) == Values{14});
  CHECK(values(clone["read"]()) == Values{14});
  CHECK(values(clone["step"]()) == Values{2});
  CHECK(values(bundle["read"]()) == Values{12});
  CHECK(values(bundle["step"].clone()()) == Values{2});
  CHECK(values(clone.clone()["count"]()) == Values{16});
  CHECK(values(reloaded(clone)["count"]()) == Values{16});
}

TEST_CASE("a clone is refused a named weight in a module that it must load again", "[clone]") {
  require_saving<Gpu>();
  void* step = nullptr;
  REQUIRE(cudaGetSymbolAddress(&step, clone_step) == cudaSuccess);
  const auto weight = Floats<Gpu>::borrow(static_cast<float*>(step), {1});
  const auto counter =
      compiled_then_loaded(launching_once(count_in_variable, {.weights = {{"step", weight}}}));
  CHECK_ERROR(counter.clone(), rp::CaptureError, "cannot clone the weight 'step'");
}
#endif
