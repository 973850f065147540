// An executable that is called inside `compile`, or inside the caller's own capture.

#include <reprise/compile.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "support/executables.hpp"
#include "support/scale.hpp"

using namespace rp::test;

REPRISE_TEST_BOTH("an executable called inside compile joins that graph", "[call]") {
  require_device<TestType>();
  std::optional scale = compiled_then_loaded(make_scale<TestType>().on(rp::Stream<TestType>()));
  const auto count = rp::zeros<float, TestType>({});
  std::optional tick =
      rp::compile<TestType>([&](const auto& by) { return count += by; },
                            {.state = {{"count", count}}}, rp::ScalarInfo<float>{"by"});
  const auto outer = rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        return rp::as<float>((*scale)((*scale)(x))) + rp::as<float>((*tick)(100));
      },
      rp::InputInfo<float>{"x", {2}});
  scale.reset();
  tick.reset();
  rp::empty_cache<TestType>();
  CHECK(values(outer(floats<TestType>({0, 0}))) == Values{106, 112});
  CHECK(values(outer(floats<TestType>({1, 1}))) == Values{210, 221});
  const auto loaded = reloaded(outer);
  CHECK(values(loaded(floats<TestType>({0, 0}))) == Values{306, 312});
}

REPRISE_TEST_BOTH("inside compile, a scalar takes a tensor that is read at each call", "[call]") {
  require_device<TestType>();
  using Wide = rp::Tensor<std::int64_t, TestType>;
  using Narrow = rp::Tensor<std::int8_t, TestType>;
  const rp::InputInfo<float> two{"x", {2}};
  const rp::ScalarInfo<float> t{"t"};
  const rp::ScalarInfo<std::int64_t> big{"big"};
  const rp::ScalarInfo<std::int8_t> small{"small"};
  const auto inner = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& x, const Floats<TestType>& a, const Wide& b, const Narrow& c,
         const Floats<TestType>& d) { return std::tuple(x * a + d, b, c); },
      two, t, big, small, rp::ScalarInfo<float>{"frozen"}));
  const auto outer = compiled_then_loaded(rp::compile<TestType>(
      [&](const Floats<TestType>& x, const Floats<TestType>& a, const Wide& b, const Narrow& c) {
        return rp::as<float, std::int64_t, std::int8_t>(inner(x, a + 1, b, c, 100));
      },
      two, t, big, small));

  const auto x = floats<TestType>({1, 2});
  for (const std::int64_t given : {std::int64_t{-1}, std::int64_t{0x1234'5678'9abc}}) {
    const int few = given < 0 ? -7 : 2;
    const auto [y, wide, narrow] =
        rp::as<float, std::int64_t, std::int8_t>(outer(x, few, given, few));
    CHECK(values(y) == (given < 0 ? Values{94, 88} : Values{103, 106}));
    CHECK(wide.to_vector()[0] == given);
    CHECK(narrow.to_vector()[0] == few);
  }
  CHECK_ERROR(rp::compile<TestType>([&] { inner(x, x, 1, 1, 1); }), rp::ArgumentError,
              "'t' has shape [2], but a scalar must have rank 0");
  CHECK_ERROR(rp::compile<TestType>([&] { inner(x, 1, x, 1, 1); }), rp::ArgumentError,
              "'big' is float32, but must be int64");
}

REPRISE_TEST_BOTH("an inner executable's write is refused also when the sample hides it",
                  "[call]") {
  require_device<TestType>();
  using Ints = rp::Tensor<std::int32_t, TestType>;
  using One = std::array<rp::AnyTensor<TestType>, 1>;
  const rp::InputInfo<std::int32_t> zeros{"x", {2}};
  const rp::InputInfo<std::int32_t> total{"total", {2}};
  const Ints outside = rp::zeros<std::int32_t, TestType>({2});

  SECTION("to an in-place input") {
    const auto add = rp::compile<TestType>([](const Ints& sum, const Ints& x) { sum += x; },
                                           total.in_place(), zeros);
    const auto pass_on = [&](const Ints& sum, const Ints& x) { add(sum, x); };
    CHECK_ERROR(rp::compile<TestType>(pass_on, total, zeros), rp::CaptureError,
                "writes to its input 'total'");
    CHECK_ERROR(rp::compile<TestType>([&](const Ints& x) { add(outside, x); },
                                      {.weights = {{"outside", outside}}}, zeros),
                rp::CaptureError, "weights are only read");
    rp::compile<TestType>(pass_on, total.in_place(), zeros)(outside,
                                                            rp::ones<std::int32_t, TestType>({2}));
    CHECK(outside.to_vector() == std::vector{1, 1});
  }
  SECTION("to an output of run") {
    const auto twice = rp::compile<TestType>([](const Ints& x) { return x + x; }, zeros);
    const auto into = [&](const Ints& x) { twice.run(One{x}, One{outside}); };
    CHECK_ERROR(rp::compile<TestType>(into, {.weights = {{"outside", outside}}}, zeros),
                rp::CaptureError, "weights are only read");
  }
  SECTION("to its state") {
    const auto add = rp::compile<TestType>([&](const Ints& x) { outside += x; },
                                           {.state = {{"sum", outside}}}, zeros);
    CHECK_ERROR(rp::compile<TestType>([&](const Ints& x) { add(x); },
                                      {.weights = {{"sum", outside}}}, zeros),
                rp::CaptureError, "has the weight 'sum' as state");
    const auto read_first = [&](const Ints& x, const Ints& ragged) {
      if (ragged.size() > 1) add(x);
      return outside + x;
    };
    const rp::InputInfo<std::int32_t> ragged{"ragged", {rp::Dim{1, 1, 3}}};
    CHECK_ERROR(rp::compile<TestType>(read_first, {.weights = {{"sum", outside}}}, zeros, ragged),
                rp::CaptureError, "declare it in the options' state");
    CHECK_NOTHROW(rp::compile<TestType>(read_first, {.state = {{"sum", outside}}}, zeros, ragged));
  }
}

REPRISE_TEST_BOTH("compiling leaves inner state as it was, also where buffers overlap", "[call]") {
  require_device<TestType>();
  const rp::InputInfo<float> two{"x", {2}};
  const auto all = floats<TestType>({1, 2, 10, 20});
  const bool low = GENERATE(false, true);
  const auto read = low ? all.slice(0, 2) : all.slice(2, 4);
  const auto written = low ? all.slice(2, 4) : all.slice(0, 2);
  const auto add = [&](const Floats<TestType>& x) { written += x * read; };
  rp::CompileOptions<TestType> options;
  const bool as_weight = GENERATE(false, true);
  (as_weight ? options.weights : options.state).emplace_back("read", read);
  options.state.emplace_back("all", all);
  const auto inner = compiled_then_loaded(rp::compile<TestType>(add, options, two));
  const auto state = inner.state().at("all").template as<float>();
  const auto borrowed = Floats<TestType>::borrow(state.data() + (low ? 0 : 2), {2});
  const bool borrow_first = as_weight && GENERATE(false, true);

  const auto outer = rp::compile<TestType>(
      [&](const Floats<TestType>& x) { inner(borrow_first ? x + (borrowed - borrowed) : x); }, two);
  CHECK(values(state) == Values{1, 2, 10, 20});
  outer(floats<TestType>({1, 1}));
  rp::synchronize<TestType>();
  CHECK(values(state) == (low ? Values{1, 2, 11, 22} : Values{11, 22, 10, 20}));
}

#if REPRISE_WITH_CUDA
TEST_CASE("an executable called inside the caller's own capture joins that graph", "[call]") {
  require_device();
  std::optional scale = compiled_then_loaded(make_scale<rp::gpu<>>());
  const rp::Stream<> stream;
  const auto x = floats<rp::gpu<>>({0, 0});
  auto dropped = floats<rp::gpu<>>({1, 1});
  const rp::Stream<> bystander;
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream.native_handle(), cudaStreamCaptureModeGlobal) ==
          cudaSuccess);
  const rp::Tensor<float> result = scale->on(stream)(scale->on(stream)(x));
  const rp::Tensor<float> of_dropped = scale->on(stream)(std::exchange(dropped, {}));
  CHECK_ERROR(x.data(bystander), rp::CaptureError, "this stream is not in the capture");
  REQUIRE(cudaStreamEndCapture(stream.native_handle(), &graph) == cudaSuccess);
  cudaGraphExec_t instance = nullptr;
  REQUIRE(cudaGraphInstantiate(&instance, graph) == cudaSuccess);
  scale.reset();
  rp::empty_cache();

  const rp::StreamGuard guard(stream);
  const std::vector sentinels{floats<rp::gpu<>>({7, 7}), floats<rp::gpu<>>({7, 7}),
                              floats<rp::gpu<>>({7, 7})};
  for (const Values& expected : {Values{6, 12}, Values{10, 21}}) {
    REQUIRE(cudaGraphLaunch(instance, stream.native_handle()) == cudaSuccess);
    CHECK(values(result) == expected);
    CHECK(values(of_dropped) == Values{4, 6});
    x += 1;
  }
  for (const auto& sentinel : sentinels) CHECK(values(sentinel) == Values{7, 7});
  CHECK(cudaGraphExecDestroy(instance) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}
#endif

REPRISE_TEST_BOTH("a weight may go to an inner executable that ignores it", "[call]") {
  require_saving<TestType>();
  const auto weight = floats<TestType>({7, 8});
  const rp::InputInfo<float> x_info{"x", {2}};
  const auto inner = rp::compile<TestType>(
      [](const Floats<TestType>& x, const Floats<TestType>& /*w*/) { return x + 1; }, x_info,
      rp::InputInfo<float>{"w", {2}});
  const auto outer = rp::compile<TestType>(
      [&](const Floats<TestType>& x) { return inner(x, weight).template get<float>(0); },
      {.weights = {{"w", weight}}}, x_info);
  CHECK(values(reloaded(outer)(floats<TestType>({1, 2}))) == Values{2, 3});
}
