#include <reprise/blas.hpp>
#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/runtime/lanes.hpp>
#include <reprise/memory.hpp>

#include <array>
#include <numeric>
#include <optional>
#include <sstream>

#include "support/executables.hpp"
#include "support/scale.hpp"

using namespace rp::test;

namespace {

/// `a + b`, for two elements.
template <class Tag>
rp::Executable<Tag> make_add() {
  return rp::compile<Tag>([](const Floats<Tag>& a, const Floats<Tag>& b) { return a + b; },
                          rp::InputInfo<float>{"a", {2}}, rp::InputInfo<float>{"b", {2}});
}

struct alignas(16) Four {
  float x, y, z, w;
};

struct DoubleFours {
  Four* out;
  const Four* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    const Four four = in[i];
    out[i] = {2 * four.x, 2 * four.y, 2 * four.z, 2 * four.w};
  }
};
REPRISE_REGISTER_KERNEL("test.double_fours", DoubleFours);

struct Reverse {
  float* out;
  const float* in;
  std::int64_t count;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = in[count - 1 - i]; }
};

struct NoteAddresses {
  std::uint64_t* out;
  const float* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*i*/) const {
    // `compile` runs on a sample of zeros, where the result must not depend on addresses.
    out[0] = *in == 0 ? 0 : reinterpret_cast<std::uint64_t>(in);
    out[1] = *in == 0 ? 0 : reinterpret_cast<std::uint64_t>(out);
  }
};
REPRISE_REGISTER_KERNEL("test.note_addresses", NoteAddresses);

}  // namespace

REPRISE_TEST_BOTH("add and linear are right on the default stream and on an assigned one",
                  "[call]") {
  require_device<TestType>();
  const auto weight = Floats<TestType>::from_host({0, 1, 2, 3, 4, 5}, {3, 2});
  const auto bias = floats<TestType>({0, 1, 2});
  auto add = make_add<TestType>();
  auto linear = rp::compile<TestType>([&](const auto& x) { return rp::linear(x, weight, bias); },
                                      rp::InputInfo<float>{{2, 2}});
  if (GENERATE(false, true)) {
    add = reloaded(add);
    linear = reloaded(linear);
  }
  CHECK(add.stream() == rp::default_stream<TestType>());
  if (GENERATE(false, true)) {
    const rp::Stream<TestType> stream;
    add.set_stream(stream);
    linear.set_stream(stream);
    CHECK(add.stream() == stream);
  }
  const auto one = rp::ones<float, TestType>({2});
  CHECK(values(add(one, one)) == Values{2, 2});
  const Floats<TestType> result = linear(rp::ones<float, TestType>({2, 2}));
  CHECK(result.shape() == rp::Shape{2, 3});
  CHECK(values(result) == Values{1, 6, 11, 1, 6, 11});
}

REPRISE_TEST_BOTH("linear adds its bias for every type, size and alignment", "[blas]") {
  require_device<TestType>();
  using Sizes = std::array<int, 3>;
  const Sizes sizes = GENERATE(Sizes{1, 1, 1}, Sizes{1, 7, 5}, Sizes{5, 1, 3}, Sizes{3, 9, 1},
                               Sizes{33, 17, 19}, Sizes{64, 64, 128});
  const int rows = sizes[0];
  const int inner = sizes[1];
  const int columns = sizes[2];
  const int skipped = GENERATE(0, 1);  // elements before the bias
  // Small whole numbers, so that every type holds every sum.
  const auto element = [](int i) { return static_cast<float>(i * i % 7 % 3 - 1); };
  Values expected;
  for (int at = 0; at < rows * columns; ++at) {
    float& sum = expected.emplace_back(element(skipped + at % columns));
    for (int k = 0; k < inner; ++k)
      sum += element(at / columns * inner + k) * element(at % columns * inner + k);
  }
  const auto result = [&]<class T>(T /*type*/) {
    const auto make = [&](const rp::Shape& shape) {
      std::vector<T> elements;
      elements.reserve(static_cast<std::size_t>(shape.count()));
      for (int i = 0; i < shape.count(); ++i) elements.emplace_back(element(i));
      return rp::Tensor<T, TestType>::from_host(elements, shape);
    };
    Values found;
    const auto bias = make({skipped + columns}).slice(skipped, skipped + columns);
    for (const T value : rp::linear(make({rows, inner}), make({columns, inner}), bias).to_vector())
      found.push_back(static_cast<float>(value));
    return found;
  };
  CHECK(result(float{}) == expected);
  CHECK(result(double{}) == expected);
  CHECK(result(rp::float16{}) == expected);
  CHECK(result(rp::bfloat16{}) == expected);
}

REPRISE_TEST_BOTH("products take leading and empty axes, and refuse sizes that differ", "[blas]") {
  require_device<TestType>();
  using Doubles = rp::Tensor<double, TestType>;
  const auto a = Doubles::from_host({1, 2, 3, 4, 5, 6}, {2, 1, 3});
  const auto b = Doubles::from_host({1, 0, 0, 1, 2, 2}, {3, 2});
  CHECK(rp::matmul(a, b).shape() == rp::Shape{2, 1, 2});
  CHECK(rp::matmul(a, b).to_vector() == std::vector<double>{7, 8, 16, 17});
  const auto narrow = rp::full<rp::float16, TestType>({2, 2}, 1.5F);
  CHECK(float{rp::matmul(narrow, narrow).to_vector()[3]} == 4.5F);

  const auto none = rp::empty<float, TestType>({2, 0});
  CHECK(values(rp::linear(none, none)) == Values{0, 0, 0, 0});
  CHECK(values(rp::linear(none, none, floats<TestType>({1, 2}))) == Values{1, 2, 1, 2});
  CHECK_ERROR(rp::matmul(b, b), rp::ArgumentError, "float64[3, 2] by float64[3, 2]");
  CHECK_ERROR(rp::linear(b, b, a), rp::ArgumentError, "bias of [3]");
}

REPRISE_TEST_BOTH("a call runs on the assigned stream, which copies do not share", "[call]") {
  require_device<TestType>();
  auto add = make_add<TestType>();
  const auto before = add;
  const rp::Stream<TestType> assigned;
  const rp::Stream<TestType> current;
  const rp::StreamGuard guard(current);
  const auto one = rp::ones<float, TestType>({2});
  add.set_stream(assigned);
  add(one, one);
  const Floats<TestType> out = rp::zeros<float, TestType>({2});
  const float* raw = out.data();
  rp::synchronize<TestType>();

  Gate gate(assigned);
  add.run(std::array<rp::AnyTensor<TestType>, 2>{one, one},
          std::array<rp::AnyTensor<TestType>, 1>{out});
  CHECK(rp::Tensor<const float, TestType>::borrow(raw, {2}).to_vector() == Values{0, 0});
  gate.open();
  CHECK(values(out) == Values{2, 2});

  CHECK(before.stream() == current);
  CHECK(before.on(assigned).stream() == assigned);
  add.set_stream(std::nullopt);
  CHECK(add.stream() == current);
}

REPRISE_TEST_BOTH("a kernel gets the addresses of the caller's own tensors", "[call]") {
  require_device<TestType>();
  const auto note = compiled_then_loaded(
      rp::compile<TestType>(
          [](const Floats<TestType>& x) {
            auto out = rp::empty<std::uint64_t, TestType>({2});
            rp::for_each_index<TestType>(1, NoteAddresses{out.data(), x.data()});
            return out;
          },
          rp::InputInfo<float>{"x", {1}}.sample(floats<TestType>({0}))),
      {.sample = false});
  const std::array inputs{floats<TestType>({1}), floats<TestType>({2})};
  for (const auto& x : inputs) {
    const rp::Tensor<std::uint64_t, TestType> seen = note(x);
    CHECK(seen.to_vector() == std::vector{reinterpret_cast<std::uint64_t>(x.data()),
                                          reinterpret_cast<std::uint64_t>(seen.data())});
  }
}

REPRISE_TEST_BOTH("a result survives later calls and its executable", "[call]") {
  require_device<TestType>();
  std::optional scale = compiled_then_loaded(make_scale<TestType>());
  Floats<TestType> first = (*scale)(floats<TestType>({1, 2}));
  const Floats<TestType> slice = Floats<TestType>((*scale)(floats<TestType>({1, 2}))).slice(1, 2);
  const Floats<TestType> second = (*scale)(floats<TestType>({10, 20}));
  scale.reset();
  CHECK(values(first) == Values{4, 9});
  CHECK(values(slice) == Values{9});
  CHECK(values(second) == Values{22, 63});
}

REPRISE_TEST_BOTH("queued calls each see their own tensors as they were", "[call]") {
  require_device<TestType>();
  const auto scale = compiled_then_loaded(make_scale<TestType>());
  const std::array inputs{floats<TestType>({0, 0}), floats<TestType>({1, 1}),
                          floats<TestType>({2, 2})};
  scale(inputs[0] += 0);
  rp::synchronize<TestType>();

  // Left alone, a GPU may finish each call before the next is patched. It cannot queue them all.
  const int held = is_instrumented<TestType>() ? 0 : 20;  // compute-sanitizer makes launches wait
  Gate gate(rp::current_stream<TestType>());
  const auto opened = rp::current_stream<TestType>().record_event();
  std::vector<Floats<TestType>> results;
  Values expected;
  for (int i = 0; i < 1000; ++i) {
    if (i == held) {
      CHECK_FALSE(opened.query());
      gate.open();
    }
    const auto& input = inputs.at(static_cast<std::size_t>(i % 3));
    results.push_back(scale(input));
    input += 3;
    expected.insert(expected.end(), {2 * static_cast<float>(i + 1), 3 * static_cast<float>(i + 1)});
  }
  Values all;
  for (const auto& result : results) std::ranges::copy(values(result), std::back_inserter(all));
  CHECK(all == expected);
}

REPRISE_TEST_BOTH("arguments go by position or name, and may repeat or come from a call",
                  "[call]") {
  require_device<TestType>();
  const auto subtract = compiled_then_loaded(
      rp::compile<TestType>([](const auto& a, const auto& b) { return a - b; },
                            rp::InputInfo<float>{"a", {2}}, rp::InputInfo<float>{"b", {2}}));
  const auto a = floats<TestType>({5, 7});
  const auto b = floats<TestType>({1, 2});
  CHECK(values(subtract(a, rp::arg("b") = b)) == Values{4, 5});
  CHECK(values(subtract(rp::arg("b") = a.as_const(), rp::arg("a") = rp::AnyTensor<TestType>(b))) ==
        Values{-4, -5});
  CHECK(values(subtract(a, a)) == Values{0, 0});
  CHECK(values(make_add<TestType>()(subtract(a, b), rp::arg("b") = subtract(a, b))) ==
        Values{8, 10});
}

REPRISE_TEST_BOTH("a function may return an input, a weight, a slice or one tensor twice",
                  "[call]") {
  require_device<TestType>();
  const auto weight = floats<TestType>({8, 9});
  const auto many = compiled_then_loaded(rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        const auto twice = x + x;
        return std::tuple(x, weight, twice.slice(1, 2), twice, twice,
                          rp::full<std::int64_t, TestType>({3}, -5));
      },
      {.output_names = {"same", "weight", "last", "twice", "again", "fives"}},
      rp::InputInfo<float>{"x", {2}}));
  const auto x = floats<TestType>({1, 2});
  for (int round = 0; round < 2; ++round) {
    const auto outputs = many(x);
    REQUIRE(outputs.size() == 6);
    const auto [same, kept, last, twice, again, fives] =
        rp::as<float, float, float, float, float, std::int64_t>(outputs);
    CHECK(values(same) == Values{1, 2});
    CHECK(values(kept) == Values{8, 9});
    CHECK(values(last) == Values{4});
    CHECK(fives.to_vector() == std::vector<std::int64_t>{-5, -5, -5});
    same += 100;
    kept += 100;
    twice += 100;
    CHECK(values(outputs.template get<float>("again")) == Values{2, 4});
    CHECK_ERROR(outputs.template get<float>("fifth"), rp::ArgumentError,
                "the names are same, weight");
    CHECK_ERROR(outputs.template get<float>(5), rp::ArgumentError, "is int64[3]");
    CHECK_ERROR(outputs[6], rp::ArgumentError, "no output 6");
    CHECK_ERROR(values(outputs), rp::ArgumentError, "has 6 outputs");
  }
}

REPRISE_TEST_BOTH("a function may have no inputs, or do nothing at all", "[call]") {
  require_device<TestType>();
  const auto constant = compiled_then_loaded(
      rp::compile<TestType>([] { return rp::full<float, TestType>({3}, 2.5F); }));
  const auto first = constant();
  CHECK(values(constant()) == Values{2.5, 2.5, 2.5});
  CHECK(values(first) == Values{2.5, 2.5, 2.5});
  const auto idle = reloaded(rp::compile<TestType>([] {}));
  CHECK(idle().size() == 0);
}

REPRISE_TEST_BOTH("an input from another stream, or dropped at once, is read correctly", "[call]") {
  require_device<TestType>();
  const auto scale = compiled_then_loaded(make_scale<TestType>());
  const rp::Stream<TestType> maker;
  const rp::Stream<TestType> caller;
  const rp::StreamGuard guard(maker);
  scale.on(caller)(rp::zeros<float, TestType>({2}));
  rp::synchronize<TestType>();

  Gate gate(GENERATE(false, true) ? maker : caller);
  const Floats<TestType> result = scale.on(caller)(rp::full<float, TestType>({2}, 4));
  std::vector<Floats<TestType>> usurpers;
  while (usurpers.size() < 16) usurpers.push_back(rp::full<float, TestType>({2}, -1));
  gate.open();
  CHECK(values(result) == Values{10, 15});
}

REPRISE_TEST_BOTH("misaligned slices give a vectorised kernel no misaligned access", "[call]") {
  require_device<TestType>();
  const auto twice = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& x) {
        auto out = rp::empty<float, TestType>({4});
        rp::for_each_index<TestType>(1, DoubleFours{reinterpret_cast<Four*>(out.data()),
                                                    reinterpret_cast<const Four*>(x.data())});
        return out;
      },
      rp::InputInfo<float>{"x", {4}}));
  const auto whole = floats<TestType>({0, 1, 2, 3, 4, 5});
  CHECK(values(twice(whole.slice(1, 5))) == Values{2, 4, 6, 8});
  const auto room = rp::zeros<float, TestType>({6});
  twice.run(std::array<rp::AnyTensor<TestType>, 1>{whole.slice(2, 6)},
            std::array<rp::AnyTensor<TestType>, 1>{room.slice(1, 5)});
  CHECK(values(room) == Values{0, 4, 6, 8, 10, 0});
}

REPRISE_TEST_BOTH("run writes to the caller's output, also when that is the input", "[call]") {
  require_device<TestType>();
  using List = std::vector<rp::AnyTensor<TestType>>;
  constexpr std::int64_t count = 1 << 20;
  const auto reverse = rp::compile<TestType>(
      [](const Floats<TestType>& x) {
        auto out = rp::empty<float, TestType>(x.shape());
        rp::for_each_index<TestType>(x.size(), Reverse{out.data(), x.data(), x.size()});
        return out;
      },
      rp::InputInfo<float>{"x", {count}});
  Values numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  const auto x = floats<TestType>(numbers);
  reverse.run(List{x}, List{x});
  CHECK((values(x) == Values(numbers.rbegin(), numbers.rend())));

  CHECK_ERROR(reverse.run(List{x}, List{}), rp::ArgumentError, "got 0 outputs for 1");
  CHECK_ERROR(reverse.run(List{x}, List{x.slice(0, 4)}), rp::ArgumentError,
              "'output0' has shape [4]");
  CHECK_ERROR(reverse.run(List{x}, List{x.as_const()}), rp::ArgumentError, "'output0' is const");
  CHECK_ERROR(reverse.run(List{x}, List(1)), rp::ArgumentError, "'output0' has no storage");
}

REPRISE_TEST_BOTH("a wrong argument is named, nothing runs, and the next call works", "[call]") {
  require_device<TestType>();
  const auto calls = rp::zeros<float, TestType>({});
  const auto add = compiled_then_loaded(
      rp::compile<TestType>([&](const auto& a, const auto& b) { return a + b + (calls += 1); },
                            {.state = {{"calls", calls}}}, rp::InputInfo<float>{"a", {2}},
                            rp::InputInfo<float>{"b", {2}}));
  const auto x = floats<TestType>({1, 2});
  CHECK_ERROR(add(x), rp::ArgumentError, "'b' is missing");
  CHECK_ERROR(add(x, x, x), rp::ArgumentError, "got 3 arguments for 2 inputs");
  CHECK_ERROR(add(x, rp::arg("a") = x), rp::ArgumentError, "'a' is given twice");
  CHECK_ERROR(add(x, rp::arg("c") = x), rp::ArgumentError, "no argument named 'c'");
  CHECK_ERROR(add(rp::arg("a") = x, x), rp::ArgumentError, "follows a named one");
  CHECK_ERROR(add(x, rp::ones<double, TestType>({2})), rp::ArgumentError,
              "'b' is float64, but must be float32");
  CHECK_ERROR(add(x.reshape({1, 2}), x), rp::ArgumentError,
              "'a' has shape [1, 2], but must be float32[2]");
  CHECK_ERROR(add(x, x.slice(0, 1)), rp::ArgumentError, "'b' has shape [1]");
  CHECK_ERROR(add(x, 2), rp::ArgumentError, "'b' is a host value");
  CHECK_ERROR(add(x, Floats<TestType>()), rp::ArgumentError, "'b' has no storage");
  CHECK(values(add(x, x)) == Values{3, 5});
}

REPRISE_TEST_BOTH("another device's tensor or stream is refused, and the next call works",
                  "[call]") {
  require_devices<TestType>(2);
  const auto add = compiled_then_loaded(make_add<TestType>());
  const auto x = floats<TestType>({1, 2});
  CHECK_ERROR(add(x, rp::ones<float, TestType>({2}, 1)), rp::ArgumentError, "'b' is on");
  CHECK_ERROR(add.on(rp::Stream<TestType>(1, rp::Priority::normal)), rp::ArgumentError,
              "cannot run on");
  CHECK(values(add(x, x)) == Values{2, 4});
}

REPRISE_TEST_BOTH("an executable prints its signature and keeps its metadata", "[call]") {
  require_device<TestType>();
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [](const auto& x, const auto& t, const auto& count) { return std::pair(x * t, count += 1); },
      {.metadata = {{"author", "\"é\"\n"}}}, rp::InputInfo<float>{{2, 3}},
      rp::ScalarInfo<float>{"t"}, rp::InputInfo<std::int32_t>{"count", {}}.in_place()));
  std::ostringstream out;
  out << executable;
  CHECK(out.str() ==
        "Executable(arg0: float32[2, 3], t: float32, count: in_place int32[]) -> (float32[2, 3], "
        "int32[])");
  CHECK(executable.metadata().at("author") == "\"é\"\n");
}

REPRISE_TEST_BOTH("destroying an executable with calls queued is safe and does not wait",
                  "[call]") {
  require_device<TestType>();
  std::optional scale = compiled_then_loaded(make_scale<TestType>());
  const rp::Stream<TestType> stream;
  const rp::StreamGuard guard(stream);
  const auto x = floats<TestType>({1, 2});
  (*scale)(x);
  stream.synchronize();

  Gate gate(stream);
  const Floats<TestType> result = (*scale)(x);
  scale.reset();
  CHECK_FALSE(stream.query());
  gate.open();
  CHECK(values(result) == Values{4, 9});
}

REPRISE_TEST_BOTH("an executable gives back all of its memory", "[call]") {
  require_device<TestType>();
  rp::synchronize<TestType>();
  const std::size_t before = rp::memory_allocated<TestType>();
  {
    const auto scale = compiled_then_loaded(make_scale<TestType>());
    CHECK(values(scale(floats<TestType>({0, 0}))) == Values{2, 3});
  }
  rp::synchronize<TestType>();
  CHECK(rp::memory_allocated<TestType>() == before);
}

REPRISE_TEST_BOTH("scalars are given at each call, and are checked", "[call]") {
  require_device<TestType>();
  const auto echo = compiled_then_loaded(
      rp::compile<TestType>(
          [](const auto& x, const auto& t, const auto& big, const auto& small, const auto& flag) {
            return std::tuple(x / (t + t), big, small, flag);
          },
          rp::InputInfo<float>{"x", {2}}, rp::ScalarInfo<float>{"t"},
          rp::ScalarInfo<std::int64_t>{"big"}.sample(-3), rp::ScalarInfo<std::int8_t>{"small"},
          rp::ScalarInfo<bool>{"flag"}),
      {.given_sample = true});
  const auto x = floats<TestType>({4, 8});
  for (const std::int64_t big : {std::int64_t{-1}, std::int64_t{0x1234'5678'9abc}}) {
    const auto [y, wide, narrow, flag] = rp::as<float, std::int64_t, std::int8_t, bool>(
        echo(x, big < 0 ? 0.5 : 2, big, rp::arg("flag") = big < 0, rp::arg("small") = -7));
    CHECK(values(y) == (big < 0 ? Values{4, 8} : Values{1, 2}));
    CHECK(wide.to_vector()[0] == big);
    CHECK(narrow.to_vector()[0] == -7);
    CHECK(flag.to_vector()[0] == (big < 0));
  }
  CHECK_ERROR(echo(x, 1, 1, 128, true), rp::ArgumentError, "'small' is 128, which is no int8");
  CHECK_ERROR(echo(x, 1e300, 1, 1, true), rp::ArgumentError, "'t' is 1e+300, which is no float32");
  CHECK_ERROR(echo(x, 1, 1.5, 1, true), rp::ArgumentError, "'big' is 1.5");
  CHECK_ERROR(echo(x, x, 1, 1, true), rp::ArgumentError, "'t' is a tensor");

  using Any = rp::AnyTensor<TestType>;
  const std::array<Any, 4> out{rp::empty<float, TestType>({2}), Any::empty(rp::DType::int64, {}),
                               Any::empty(rp::DType::int8, {}), Any::empty(rp::DType::boolean, {})};
  echo.run(std::array<Any, 1>{x}, out, std::array<rp::Scalar, 4>{0.25, 1, 2, false});
  CHECK(values(out[0].template as<float>()) == Values{8, 16});
}

REPRISE_TEST_BOTH("an in-place input is changed where it lies", "[call]") {
  require_device<TestType>();
  const auto accumulate = compiled_then_loaded(rp::compile<TestType>(
      [](const auto& total, const auto& x) {
        total += x;
        total += x;
      },
      rp::InputInfo<float>{"total", {2}}.in_place(), rp::InputInfo<float>{"x", {2}}));
  const auto whole = floats<TestType>({1, 2, 3});
  accumulate(whole.slice(0, 2), floats<TestType>({10, 10}));
  accumulate(whole.slice(1, 3), floats<TestType>({100, 100}));
  CHECK(values(whole) == Values{21, 222, 203});
  accumulate(whole.slice(0, 2), whole.slice(0, 2));
  CHECK(values(whole) == Values{63, 666, 203});
  CHECK_ERROR(accumulate(whole.slice(0, 2).as_const(), whole.slice(0, 2)), rp::ArgumentError,
              "'total' is const");
}

REPRISE_TEST_BOTH("a replaced weight serves later calls of every copy", "[call]") {
  require_device<TestType>();
  const auto scale = compiled_then_loaded(make_scale<TestType>());
  const auto elsewhere = scale.on(rp::Stream<TestType>());
  const auto x = floats<TestType>({1, 1});
  const Floats<TestType> before = elsewhere(x);
  scale.set_weight("weight", floats<TestType>({10, 20}));
  CHECK(values(elsewhere(x)) == Values{20, 40});
  CHECK(values(before) == Values{4, 6});
  CHECK(scale.weights().at("weight").template as<const float>().to_vector() == Values{10, 20});
  CHECK_ERROR(scale.set_weight("bias", x), rp::ArgumentError, "the names are [weight]");
  CHECK_ERROR(scale.set_weight("weight", x.slice(0, 1)), rp::ArgumentError,
              "is float32[2], but was given float32[1]");
  const auto loaded = reloaded(scale);
  CHECK(values(loaded(x)) == Values{20, 40});
}

TEST_CASE("a lane keeps prepared shapes, and the latest of the others", "[call]") {
  using B = rp::detail::CpuBackend;
  rp::detail::Lane<B> lane;
  const rp::detail::Bindings<B> bindings;
  const auto is_built = [&](std::uint64_t shape, bool stay = false) {
    bool built = false;
    const auto build = [&] { return built = true, rp::detail::Instance<B>({}, 0, bindings); };
    lane.instance(shape, build, stay);
    return built;
  };
  is_built(0, true);
  for (std::uint64_t shape = 1; shape <= 100; ++shape) is_built(shape);
  CHECK_FALSE(is_built(0));
  CHECK_FALSE(is_built(37));
  CHECK(is_built(36));
}

#if REPRISE_WITH_CUDA
TEST_CASE("an executable for one GPU takes its tensors, and converts to one for any", "[call]") {
  require_device();
  const auto first =
      rp::compile<rp::gpu<0>>([](const auto& x) { return x + x; }, rp::InputInfo<float>{"x", {1}});
  const rp::Executable<> any = first;
  const rp::Tensor<float> sum = first(any(rp::ones<float, rp::gpu<0>>({1})));
  CHECK(values(sum) == Values{4});
  CHECK_ERROR(rp::Executable<rp::gpu<1>>(any), rp::ArgumentError, "cannot name gpu:0");
}
#endif
