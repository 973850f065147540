// Loops and branches that the device decides.

#include <reprise/blas.hpp>
#include <reprise/control.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/random.hpp>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <tuple>
#include <utility>
#include <vector>

#include "support/bundles.hpp"
#include "support/optimizing.hpp"

namespace control_test {

using namespace rp::test;

template <class Tag>
using Flag = rp::Tensor<bool, Tag>;
template <class Tag>
using Number = rp::Tensor<std::int64_t, Tag>;

enum class Test : std::int64_t { less, odd };

struct Compare {
  bool* out;
  const std::int64_t* a;
  const std::int64_t* b;
  Test test;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    *out = test == Test::less ? *a < *b : *a % 2 != 0;
  }
};
REPRISE_REGISTER_KERNEL("test.control.compare", Compare);

/// `out[0] = table[*index]`.
struct Pick {
  float* out;
  const float* table;
  const std::int64_t* index;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const { *out = table[*index]; }
};
REPRISE_REGISTER_KERNEL("test.control.pick", Pick);

/// `out[i] += in[i]`, where the address of `in` has a tag in its top byte.
struct AddTagged {
  float* out;
  std::uint64_t in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] += reinterpret_cast<const float*>(in << 8 >> 8)[i];
  }
};
REPRISE_REGISTER_KERNEL("test.control.add_tagged", AddTagged);

template <class Tag>
Flag<Tag> compared(const Number<Tag>& a, const Number<Tag>& b, Test test) {
  const auto out = rp::empty<bool, Tag>({});
  rp::for_each_index<Tag>(1, Compare{out.data(), a.as_const().data(), b.as_const().data(), test});
  return out;
}

template <class Tag>
Flag<Tag> less(const Number<Tag>& a, const Number<Tag>& b) {
  return compared(a, b, Test::less);
}

template <class Tag>
Number<Tag> number(std::int64_t value) {
  return rp::full<std::int64_t, Tag>({}, value);
}

template <class Tag>
Flag<Tag> flag(bool value) {
  return rp::full<bool, Tag>({}, value);
}

template <class T, class Tag>
T value_of(const rp::Tensor<T, Tag>& tensor) {
  return tensor.to_vector()[0];
}

/// Runs `body` as often as a tensor says.
template <class Tag>
void repeat(const Number<Tag>& times, const std::function<void()>& body) {
  const Number<Tag> turn = number<Tag>(0);
  const Flag<Tag> more = less(turn, times);
  rp::while_loop(more, 100, [&] {
    body();
    turn += 1;
    rp::copy(more, less(turn, times));
  });
}

/// The steps of the Collatz sequence from `start` to 1, and whether the bound came first.
template <class Tag>
std::tuple<Number<Tag>, Flag<Tag>> collatz(const Number<Tag>& start, std::int64_t max_turns) {
  const Number<Tag> n = start + 0;
  const Number<Tag> one = number<Tag>(1);
  const Number<Tag> steps = number<Tag>(0);
  const Flag<Tag> more = less(one, n);
  rp::while_loop(more, max_turns, [&] {
    rp::if_else(compared(n, n, Test::odd), [&] { rp::copy(n, n * 3 + 1); }, [&] { n /= 2; });
    steps += 1;
    rp::copy(more, less(one, n));
  });
  return {steps, more};
}

/// Compiles a function of two floats and a count.
template <class Tag>
using Counted = std::function<Floats<Tag>(const Floats<Tag>&, const Number<Tag>&)>;

template <class Tag>
rp::Executable<Tag> counted(const Counted<Tag>& function,
                            const rp::CompileOptions<Tag>& options = {}) {
  return rp::compile<Tag>(function, options, rp::InputInfo<float>{"x", {2}},
                          rp::ScalarInfo<std::int64_t>{"times"});
}

template <class Tag>
Floats<Tag> doubled(const Floats<Tag>& x, const Number<Tag>& times) {
  Floats<Tag> y = x + 0;
  repeat(times, [&] { rp::copy(y, y + y); });
  return y;
}

using Ending = std::pair<std::int64_t, bool>;

REPRISE_TEST_BOTH("a loop with a branch runs eagerly as it does compiled", "[capture]") {
  require_device<TestType>();
  const auto function = [](const Number<TestType>& start) { return collatz(start, 200); };
  const auto compiled =
      compiled_then_loaded(rp::compile<TestType>(function, rp::ScalarInfo<std::int64_t>{"start"}));
  const std::vector<std::pair<std::int64_t, Ending>> cases{
      {27, {111, false}}, {1, {0, false}}, {77031, {200, true}}, {2, {1, false}}, {6, {8, false}}};
  // All are queued before any is read, so each call patches bodies that are still to run.
  std::vector<rp::Outputs<TestType>> results;
  results.reserve(cases.size());
  for (const auto& each : cases) results.push_back(compiled(each.first));
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto [steps, more] = rp::as<std::int64_t, bool>(results[i]);
    CHECK(Ending(value_of(steps), value_of(more)) == cases[i].second);
    const auto [eager_steps, eager_more] = function(number<TestType>(cases[i].first));
    CHECK(Ending(value_of(eager_steps), value_of(eager_more)) == cases[i].second);
  }
}

REPRISE_TEST_BOTH("max_turns ends a loop whose flag stays true, at each entry", "[capture]") {
  require_device<TestType>();
  const std::int64_t inner = GENERATE(0, 1, 7);
  const auto function = [&](const Floats<TestType>& x) {
    Floats<TestType> y = x + 0;
    const Flag<TestType> always = flag<TestType>(true);
    rp::while_loop(always, 3, [&] { rp::while_loop(always, inner, [&] { y += 1; }); });
    rp::while_loop(always, 2, [] {});
    return y;
  };
  const auto compiled = compiled_then_loaded(unary<TestType>(function));
  const auto added = static_cast<float>(3 * inner);
  for (int call = 0; call < 2; ++call)
    CHECK(values(compiled(floats<TestType>({0, 10}))) == Values{added, 10 + added});
  CHECK(values(function(floats<TestType>({0, 10}))) == Values{added, 10 + added});
}

REPRISE_TEST_BOTH("a flag may be an input, a scalar or state", "[capture]") {
  require_device<TestType>();
  const Flag<TestType> fresh = flag<TestType>(true);
  const auto compiled = compiled_then_loaded(rp::compile<TestType>(
      [&](const Floats<TestType>& x, const Flag<TestType>& given, const Flag<TestType>& scalar) {
        Floats<TestType> y = x + 0;
        rp::if_else(given, [&] { y += 1; });
        rp::if_else(scalar, [] {}, [&] { y += 10; });
        rp::if_else(fresh, [&] {
          y += 100;
          rp::copy(fresh, flag<TestType>(false));
        });
        return y;
      },
      {.state = {{"fresh", fresh}}}, rp::InputInfo<float>{"x", {1}},
      rp::InputInfo<bool>{"given", {}}, rp::ScalarInfo<bool>{"scalar"}));
  const auto x = floats<TestType>({0});
  CHECK(values(compiled(x, flag<TestType>(true), true)) == Values{101});
  CHECK(values(compiled(x, flag<TestType>(false), false)) == Values{10});
  CHECK(values(compiled(x, flag<TestType>(true), false)) == Values{11});
}

REPRISE_TEST_BOTH("bodies work at every shape, and with a library's kernels", "[capture]") {
  require_device<TestType>();
  const auto shear = Floats<TestType>::from_host({1, 1, 0, 1}, {2, 2});
  const auto compiled = compiled_then_loaded(rp::compile<TestType>(
      [&](const Floats<TestType>& x, const Number<TestType>& times) {
        Floats<TestType> y = x + 0;
        repeat(times, [&] { rp::copy(y, rp::matmul(y, shear)); });
        return y;
      },
      {.weights = {{"shear", shear}}}, rp::InputInfo<float>{"x", {rp::Dim{"n", 0, 2, 6}, 2}},
      rp::ScalarInfo<std::int64_t>{"times"}));
  for (const std::int64_t rows : {3, 0, 6, 1}) {
    Values expected;
    for (std::int64_t row = 0; row < rows; ++row)
      expected.insert(expected.end(), {1, static_cast<float>(1 + rows)});
    CHECK(values(compiled(rp::ones<float, TestType>({rows, 2}), rows)) == expected);
  }
}

REPRISE_TEST_BOTH("a body's temporaries never lie on what a later turn reads", "[capture]") {
  require_device<TestType>();
  constexpr std::int64_t size = 1 << 19;  // large enough to be reused while capturing
  const auto compiled = compiled_then_loaded(
      counted<TestType>([](const Floats<TestType>& x, const Number<TestType>& times) {
        Floats<TestType> y = x + 0;
        const auto step = rp::ones<float, TestType>({size});
        repeat(times, [&] {
          y += step.slice(size - 2, size);  // its last use in the body, but not in the loop
          for (int i = 0; i < 4; ++i) y += rp::full<float, TestType>({size}, 10).slice(0, 2);
        });
        return y;
      }));
  CHECK(values(compiled(floats<TestType>({0, 1}), 3)) == Values{123, 124});
}

REPRISE_TEST_BOTH("loops share state in a bundle, and a clone has its own", "[bundle]") {
  require_saving<TestType>();
  const auto total = floats<TestType>({0, 0});
  const auto feed = counted<TestType>(
      [&](const Floats<TestType>& x, const Number<TestType>& times) {
        repeat(times, [&] { total += x; });
        return total + 0;
      },
      {.state = {{"total", total}}});
  const auto bundle = compiled_then_loaded(
      rp::Bundle<TestType>{{"feed", feed}, {"double", counted<TestType>(doubled<TestType>)}});
  const auto x = floats<TestType>({1, 2});
  CHECK(values(bundle["feed"](x, 3)) == Values{3, 6});
  const auto clone = bundle.clone().on(rp::Stream<TestType>());
  CHECK(values(clone["feed"](x, 10)) == Values{13, 26});
  CHECK(values(bundle["double"](x, 4)) == Values{16, 32});
  CHECK(values(bundle["feed"](x, 0)) == Values{3, 6});
}

REPRISE_TEST_BOTH("a body may fork, a loop may run beside another, and calls overlap",
                  "[capture]") {
  require_device<TestType>();
  const rp::Stream<TestType> side;
  const rp::Stream<TestType> inner;
  const auto beside = [](const rp::Stream<TestType>& other, const auto& there, const auto& here) {
    const rp::Stream<TestType> trunk = rp::current_stream<TestType>();
    other.wait_stream(trunk);
    {
      const rp::StreamGuard<TestType> on(other);
      there();
    }
    here();
    trunk.wait_stream(other);
  };
  const auto compiled = compiled_then_loaded(
      counted<TestType>([&](const Floats<TestType>& x, const Number<TestType>& times) {
        const Floats<TestType> a = x + 0;
        const Floats<TestType> b = x + 0;
        const Floats<TestType> c = x + 0;
        beside(
            side, [&] { repeat(times, [&] { a += 1; }); },
            [&] { repeat(times, [&] { beside(inner, [&] { b += 10; }, [&] { c += 100; }); }); });
        return a + b + c;
      }));
  const auto x = floats<TestType>({0, 1});
  const auto first = compiled.on(side)(x, 50);
  const auto second = compiled.on(inner)(x, 2);
  CHECK(values(first) == Values{5550, 5553});
  CHECK(values(second) == Values{222, 225});
}

REPRISE_TEST_BOTH("an executable with a loop may be called in another's body", "[capture]") {
  require_device<TestType>();
  const auto inner = compiled_then_loaded(counted<TestType>(doubled<TestType>));
  const auto outer = compiled_then_loaded(
      counted<TestType>([&](const Floats<TestType>& x, const Number<TestType>& times) {
        Floats<TestType> y = rp::as<float>(inner(x, 1));
        repeat(times, [&] { rp::copy(y, rp::as<float>(inner(y, times))); });
        return y;
      }));
  CHECK(values(outer(floats<TestType>({1, 3}), 2)) == Values{32, 96});
  CHECK(values(outer(floats<TestType>({1, 3}), 0)) == Values{2, 6});
  CHECK(values(inner(floats<TestType>({1, 3}), 3)) == Values{8, 24});
}

REPRISE_TEST_BOTH("a branch that the sample does not take is never run", "[capture]") {
  require_saving<TestType>();
  const auto table = floats<TestType>({5, 6, 7});
  const auto far_outside = number<TestType>(std::int64_t{1} << 44);
  const auto compiled = compiled_then_loaded(
      rp::compile<TestType>(
          [&](const Number<TestType>& index) {
            auto found = rp::full<float, TestType>({1}, -1);
            rp::if_else(less(index, number<TestType>(3)), [&] {
              rp::for_each_index<TestType>(
                  1, Pick{found.data(), table.as_const().data(), index.as_const().data()});
            });
            return found;
          },
          {.weights = {{"table", table}}, .writes_no_variables = true, .optimize = true},
          rp::InputInfo<std::int64_t>{"index", {}}.sample(far_outside)),
      {.given_sample = true});
  compiled.verify();
  CHECK(values(compiled(number<TestType>(2))) == Values{7});
  CHECK(values(compiled(far_outside)) == Values{-1});
}

REPRISE_TEST_BOTH("a hidden pointer is refused even in a body that does not run", "[capture]") {
  require_device<TestType>();
  const auto weight = floats<TestType>({1, 2});
  const bool to_weight = GENERATE(false, true);
  const auto function = [&](const Floats<TestType>& x) {
    Floats<TestType> y = x + 0;
    rp::if_else(flag<TestType>(false), [&] {
      const auto address = rp::detail::address_of((to_weight ? weight : x).as_const().data());
      rp::for_each_index<TestType>(2, AddTagged{y.data(), address | std::uint64_t{7} << 56});
    });
    return y;
  };
  CHECK_ERROR(unary<TestType>(function, {.weights = {{"weight", weight}}}), rp::CaptureError,
              "a body that the sample does not run");
}

REPRISE_TEST_BOTH("a body that leaves anything on the host is refused", "[capture]") {
  require_device<TestType>();
  using Pair = std::function<void(Floats<TestType>&, Floats<TestType>&)>;
  // Whether the flag holds must make no difference.
  const bool holds = GENERATE(false, true);
  const auto looping = [&](const Pair& body) {
    return unary<TestType>([&](const Floats<TestType>& x) {
      Floats<TestType> a = x + 0;
      Floats<TestType> b = x + 0;
      rp::while_loop(flag<TestType>(holds), 1, [&] { body(a, b); });
      return a - b;
    });
  };
  CHECK_ERROR(looping([](auto& a, auto& b) { a = a + b; }), rp::CaptureError, "copy(x, x + y)");
  CHECK_ERROR(looping([](auto& a, auto& b) { std::swap(a, b); }), rp::CaptureError,
              "changes something on the host");
  CHECK_ERROR(looping([](auto& a, auto& b) { a = b; }), rp::CaptureError,
              "changes something on the host");
  CHECK_ERROR(looping([](auto& a, auto& /*b*/) { a += rp::uniform<float, TestType>({2}); }),
              rp::CaptureError, "draws random numbers");
  CHECK_ERROR(looping([](auto&... /*both*/) { rp::current_stream<TestType>().enqueue([] {}); }),
              rp::CaptureError, "host callback");

  const auto counting = [&](const Floats<TestType>& x) {
    Floats<TestType> y = x + 0;
    float turn = 0;
    rp::while_loop(flag<TestType>(holds), 1, [&] { y += ++turn; });
    return y;
  };
  CHECK_ERROR(unary<TestType>(counting), rp::CaptureError, "changes something on the host");

  const auto choosing = [&](const Floats<TestType>& x) {
    float factor = 1;
    rp::if_else(flag<TestType>(holds), [&] { factor = 2; });
    return x * factor;
  };
  CHECK_ERROR(unary<TestType>(choosing), rp::CaptureError, "changes something on the host");
  CHECK(values(counted<TestType>(doubled<TestType>)(floats<TestType>({1, 2}), 1)) == Values{2, 4});
}

REPRISE_TEST_BOTH("a host value is found that only another body reads, or a late turn",
                  "[capture]") {
  require_device<TestType>();
  const int writer = GENERATE(0, 1, 2);
  const int reader = GENERATE(3, 4);
  const auto passing_on = [&](const Floats<TestType>& x) {
    Floats<TestType> y = x + 0;
    float step = 1;
    for (int i = 0; i < 5; ++i) {
      rp::if_else(flag<TestType>(false), [&] {
        if (i == writer) step = 2;
        if (i == reader) y += step;
      });
    }
    return y;
  };
  CHECK_ERROR(unary<TestType>(passing_on), rp::CaptureError, "changes something on the host");

  const auto restarting = [&](const Floats<TestType>& x) {
    Floats<TestType> y = x + 0;
    int turn = 0;
    rp::while_loop(flag<TestType>(false), 1000, [&] { y *= ++turn % (100 * reader) == 0 ? 0 : 2; });
    return y;
  };
  CHECK_ERROR(unary<TestType>(restarting), rp::CaptureError, "changes something on the host");
}

REPRISE_TEST_BOTH("a host value is found at any one shape, and after a few turns", "[capture]") {
  require_device<TestType>();
  const auto at_one_shape = [](const Floats<TestType>& x) {
    float factor = 1;
    rp::if_else(flag<TestType>(false), [&] { factor = x.size() == 43 ? 2 : 1; });
    return x * factor;
  };
  CHECK_ERROR(
      rp::compile<TestType>(at_one_shape, rp::InputInfo<float>{"x", {rp::Dim{"n", 1, 2, 99}}}),
      rp::CaptureError, "at n = 43: a body of while_loop or if_else changes something");

  const int count = GENERATE(2, 3, 13);
  const auto after_turns = [&](const Floats<TestType>& x) {
    int turns = 0;
    rp::while_loop(flag<TestType>(false), 100, [&] { ++turns; });
    return x * (turns == count ? 2 : 1);
  };
  CHECK_ERROR(unary<TestType>(after_turns), rp::CaptureError, "changes something on the host");
}

REPRISE_TEST_BOTH("using what a body wrote on another stream joins that stream", "[capture]") {
  require_device<TestType>();
  const rp::Stream<TestType> side;
  const auto compiled =
      counted<TestType>([&](const Floats<TestType>& x, const Number<TestType>& times) {
        const Floats<TestType> y = x + 0;
        {
          const rp::StreamGuard on(side);
          repeat(times, [&] { y += 1; });
        }
        return y + 0;
      });
  CHECK(values(compiled(floats<TestType>({1, 2}), 3)) == Values{4, 5});
}

REPRISE_TEST_BOTH("an exception from a body may not be caught in the function", "[capture]") {
  require_device<TestType>();
  const auto catching = [](const Floats<TestType>& x) {
    try {
      rp::if_else(flag<TestType>(false), [] { throw std::domain_error("mine"); });
    } catch (const std::domain_error&) {
      return x + 1;
    }
    return x + 0;
  };
  CHECK_ERROR(unary<TestType>(catching), rp::CaptureError, "caught an exception from a body");
}

REPRISE_TEST_BOTH("a tensor that a skipped body may write by an old pointer is state", "[clone]") {
  require_saving<TestType>();
  const auto gain = floats<TestType>({1, 1});
  float* const old_pointer = gain.data();
  const auto compiled = rp::compile<TestType>(
      [&](const Floats<TestType>& x, const Flag<TestType>& learn) {
        rp::if_else(learn, [&] {
          rp::for_each_index<TestType>(2, Accumulate{old_pointer, x.as_const().data()});
        });
        return x * gain;
      },
      rp::InputInfo<float>{"x", {2}}, rp::ScalarInfo<bool>{"learn"}.sample(false));
  const auto clone = compiled.clone();
  const auto x = floats<TestType>({1, 2});
  CHECK(values(compiled(x, true)) == Values{2, 6});
  CHECK(values(clone(x, false)) == Values{1, 2});
}

REPRISE_TEST_BOTH("work that escapes a body is found, whether or not it runs", "[capture]") {
  require_saving<TestType>();
  const bool holds = GENERATE(false, true);
  const auto outside = floats<TestType>({0, 0});
  const auto ones = floats<TestType>({1, 1});
  float* const total = outside.data();
  const float* const added = ones.data();
  const rp::Stream<TestType> stray;
  const auto function = [&](const Floats<TestType>& x) {
    rp::if_else(flag<TestType>(holds), [&] {
      const rp::StreamGuard<TestType> on(stray);
      rp::for_each_index<TestType>(2, Accumulate{total, added});
    });
    return x + 0;
  };
  CHECK_THROWS_AS(unary<TestType>(function), rp::CaptureError);
}

REPRISE_TEST_BOTH("a flag, a bound or a depth that cannot work is refused", "[capture]") {
  require_device<TestType>();
  Flag<TestType> more = flag<TestType>(true);
  CHECK_ERROR(rp::while_loop(more, -1, [] {}), rp::ArgumentError, "max_turns -1");
  CHECK_ERROR(rp::while_loop(more, std::int64_t{1} << 32, [] {}), rp::ArgumentError, "4294967295");
  CHECK_ERROR(rp::if_else(more.reshape({1}), [] {}), rp::ArgumentError, "must have rank 0");
  CHECK_ERROR(rp::while_loop(more, 5, [&] { more = flag<TestType>(false); }), rp::ArgumentError,
              "copy(flag, value)");

  const auto nested = [](int depth) {
    return unary<TestType>([depth](const Floats<TestType>& x) {
      Floats<TestType> y = x + 0;
      const Flag<TestType> always = flag<TestType>(true);
      const std::function<void(int)> nest = [&](int left) {
        left == 0 ? static_cast<void>(y += 1) : rp::while_loop(always, 2, [&] { nest(left - 1); });
      };
      nest(depth);
      return y;
    });
  };
  CHECK_ERROR(nested(9), rp::CaptureError, "more than 8 deep");
  const auto deepest = compiled_then_loaded(nested(8));
  CHECK(values(deepest(floats<TestType>({0, 1}))) == Values{256, 257});
}

REPRISE_TEST_BOTH("random numbers around a loop equal the eager ones", "[capture]") {
  require_device<TestType>();
  const Counted<TestType> function = [](const Floats<TestType>& x, const Number<TestType>& times) {
    const Floats<TestType> y = doubled(x + rp::uniform<float, TestType>({2}), times);
    return y + rp::normal<float, TestType>({2});
  };
  const auto compiled = compiled_then_loaded(counted<TestType>(function));
  const auto x = floats<TestType>({1, 2});
  rp::manual_seed<TestType>(5);
  const Values expected = values(function(x, number<TestType>(3)));
  rp::manual_seed<TestType>(5);
  CHECK(values(compiled(x, 3)) == expected);
}

REPRISE_TEST_BOTH("optimize widens a body, and moves nothing across its edge", "[optimize]") {
  require_saving<TestType>();
  const auto function = [](std::span<const rp::AnyTensor<TestType>> inputs) {
    const auto x = inputs[0].template as<float>();
    std::vector<Floats<TestType>> lanes;
    lanes.reserve(4);
    for (int lane = 0; lane < 4; ++lane) lanes.push_back(x + static_cast<float>(lane));
    repeat(inputs[1].template as<std::int64_t>(), [&] {
      for (const Floats<TestType>& lane : lanes) rp::copy(lane, rp::relu(lane * 2) + 1);
    });
    return lanes[0] + lanes[1] + lanes[2] + lanes[3];
  };
  const std::vector<rp::AnyInputInfo> inputs{rp::InputInfo<float>{"x", {2}},
                                             rp::ScalarInfo<std::int64_t>{"times"}};
  const auto plain = rp::compile<TestType>(function, {}, inputs);
  const auto optimized = compile_untimed<TestType>(function, {.writes_no_variables = true}, inputs);
  CHECK(critical_path_of(optimized) + 9 < critical_path_of(plain));

  const auto nodes_in_bodies = [](const rp::Executable<TestType>& executable) {
    const rp::detail::Graph graph = plan_of(executable).graph;
    const rp::detail::Bodies bodies(graph);
    std::size_t count = 0;
    for (std::size_t n = 0; n < graph.nodes.size(); ++n) count += bodies[n].depth;
    return count;
  };
  CHECK(nodes_in_bodies(optimized) == nodes_in_bodies(plain));
  const auto loaded = reloaded(optimized);
  for (const int times : {0, 1, 5}) {
    const auto grown = static_cast<float>(1 << times);
    CHECK(values(loaded(floats<TestType>({0, 1}), times)) ==
          Values{10 * grown - 4, 14 * grown - 4});
  }
}

#if REPRISE_WITH_CUDA
struct Addend {
  float* total;
  float added;
  float unused;
};

static __global__ void add_addend(Addend addend) { *addend.total += addend.added; }

TEST_CASE("a struct's bytes may follow the turns only if they change no result", "[capture]") {
  require_device();
  const auto counting_in = [](float Addend::* member, bool holds) {
    return unary<Gpu>([=](const Floats<Gpu>& x) {
      Floats<Gpu> y = x + 0;
      Addend addend{y.data(), 1, 1};
      rp::while_loop(flag<Gpu>(holds), 1, [&] {
        rp::launch(add_addend, {1, 1}, addend);
        addend.*member += 1;
      });
      return y;
    });
  };
  CHECK(values(counting_in(&Addend::unused, true)(floats<Gpu>({1, 1}))) == Values{2, 1});
  if (!is_instrumented<Gpu>()) CHECK_NOTHROW(counting_in(&Addend::unused, false));  // by its code
  CHECK_ERROR(counting_in(&Addend::added, true), rp::CaptureError, "changes something on the host");
  CHECK_ERROR(counting_in(&Addend::added, false), rp::CaptureError, "the sample does not run");
}

TEST_CASE("a skipped body may not write to a weight or an input", "[capture]") {
  require_saving<Gpu>();
  const auto gain = floats<Gpu>({1, 1});
  const auto ones = floats<Gpu>({1, 1});
  const auto compile = [&](const std::function<void(float* x)>& body) {
    return rp::compile(
        [&](const Floats<Gpu>& x, const Flag<Gpu>& learn) {
          rp::if_else(learn, [&] { body(x.data()); });
          return x * gain;
        },
        {.weights = {{"gain", gain}}}, rp::InputInfo<float>{"x", {2}},
        rp::ScalarInfo<bool>{"learn"}.sample(false));
  };
  const auto add_to = [&](float* target) {
    rp::for_each_index(2, Accumulate{target, ones.as_const().data()});
  };
  const auto clear = [](float* target) { cudaMemsetAsync(target, 0, 8, native_stream()); };
  for (const auto& write : std::vector<std::function<void(float*)>>{add_to, clear}) {
    CHECK_ERROR(compile(write), rp::CaptureError, "may write to the input 'x'");
    CHECK_ERROR(compile([&](float* /*x*/) { write(gain.data()); }), rp::CaptureError,
                "may write to the weight 'gain'");
  }
  CHECK(values(gain) == Values{1, 1});
}

TEMPLATE_TEST_CASE("a library may read a weight and an input in a skipped body", "[capture]", float,
                   double, rp::float16) {
  require_device();
  using Matrix = rp::Tensor<TestType>;
  const std::int64_t n = GENERATE(1, 2, 7, 48, 129, 512, 2048);
  const auto w = rp::ones<TestType>({n, n});
  const auto compiled = rp::compile(
      [&](const Matrix& x, const Flag<Gpu>& wanted) {
        Matrix y = x + 0;
        rp::if_else(wanted, [&] { rp::copy(y, rp::matmul(x, w)); });
        return y;
      },
      {.weights = {{"w", w}}}, rp::InputInfo<TestType>{"x", {n, n}},
      rp::ScalarInfo<bool>{"wanted"}.sample(false));
  const Matrix product = compiled(rp::ones<TestType>({n, n}), true);
  CHECK(static_cast<double>(product.to_vector().back()) == static_cast<double>(n));
}

TEST_CASE("a body may use cudaMallocAsync, whether or not the sample runs it", "[capture]") {
  require_device();
  const auto function = [](const Floats<Gpu>& x, const Flag<Gpu>& wanted) {
    Floats<Gpu> y = x + 0;
    rp::if_else(wanted, [&] {
      float* spare = nullptr;
      cudaMallocAsync(&spare, 8, native_stream());
      cudaMemcpyAsync(spare, y.data(), 8, cudaMemcpyDeviceToDevice, native_stream());
      rp::for_each_index(2, Accumulate{y.data(), spare});
      cudaFreeAsync(spare, native_stream());
    });
    return y;
  };
  const auto compiled = compiled_then_loaded(rp::compile(
      function, rp::InputInfo<float>{"x", {2}}, rp::ScalarInfo<bool>{"wanted"}.sample(false)));
  CHECK(values(compiled(floats<Gpu>({1, 2}), true)) == Values{2, 4});
}

TEST_CASE("an executable with a loop joins the caller's own capture", "[capture]") {
  require_device();
  const auto compiled = counted<Gpu>(doubled<Gpu>);
  const auto x = floats<Gpu>({1, 2});
  const auto always = flag<Gpu>(true);
  rp::synchronize();
  const rp::Stream<Gpu> stream;
  const rp::StreamGuard<Gpu> on(stream);
  const std::vector<rp::AnyTensor<Gpu>> in{x};
  const std::vector<rp::AnyTensor<Gpu>> out{x + 0};
  REQUIRE(cudaStreamBeginCapture(native_stream(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  compiled.run(in, out, std::vector<rp::Scalar>{3});
  CHECK_ERROR(rp::if_else(always, [] {}), rp::CaptureError, "a capture that reprise did not start");
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  REQUIRE(cudaStreamEndCapture(native_stream(), &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&instance, graph) == cudaSuccess);
  for (int launch = 0; launch < 2; ++launch) {
    REQUIRE(cudaGraphLaunch(instance, native_stream()) == cudaSuccess);
    stream.synchronize();
    CHECK(values(out[0]) == Values{8, 16});
  }
  CHECK(cudaGraphExecDestroy(instance) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);
}
#endif

}  // namespace control_test
