// `optimize` changes no result. The cpu back end runs a graph in another order at each launch, so
// each case that is built to race makes many calls.

#include <reprise/launch.hpp>
#include <reprise/pinned_buffer.hpp>

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include "support/functions.hpp"
#include "support/optimizing.hpp"

namespace optimize_test {
namespace {

using namespace rp::test;
using rp::detail::address_of;
using Cpu = rp::cpu;
using Tensor = Floats<Cpu>;
using Options = rp::CompileOptions<Cpu>;

constexpr int calls = 40;

/// `*target = *source + 1`.
struct Next {
  float* target;
  const float* source;
  void operator()(std::int64_t /*only*/) const { *target = *source + 1; }
};
REPRISE_REGISTER_KERNEL("test.optimize.next", Next);

/// Runs a functor once.
template <class Functor>
void once(const Functor& functor) {
  rp::for_each_index<Cpu>(1, functor);
}

Options optimizing(Options options = {}) {
  options.optimize = options.writes_no_variables = true;
  return options;
}

template <class Function>
rp::Executable<Cpu> optimized(Function function, const Options& options = {}) {
  return rp::compile<Cpu>(function, optimizing(options), rp::InputInfo<float>{"x", {1}});
}

/// Requires that each call gives its input plus `step`.
void check_adds(const rp::Executable<Cpu>& executable, float step, int first_input = 0) {
  for (int call = 0; call < calls; ++call) {
    const auto x = static_cast<float>(first_input + 10 * call);
    REQUIRE(values(executable(floats<Cpu>({x}))) == Values{x + step});
  }
}

/// One node writes `x + 1` to `written`, and `read(out)` queues another that should find it there.
template <class Read>
Tensor hand_over(const Tensor& x, float* written, Read read) {
  const Tensor copy = x + 0;  // or the writer would read an input, which is a rule of its own
  once(Next{written, copy.data()});
  Tensor out = rp::empty<float, Cpu>({1});
  read(out.data());
  return out;
}

float float_at(std::uint64_t address) { return *std::bit_cast<const float*>(address); }

/// Reads the float that a table points to, or 0. Samples of integers hold zeros and ones.
struct Follow {
  float* out;
  const void* table;
  void operator()(std::int64_t /*only*/) const {
    const std::uint64_t address = rp::detail::read_at({static_cast<const std::byte*>(table), 8}, 0);
    *out = address > 1 ? float_at(address) : 0;
  }
};

/// Writes `x + 1` to `state`, and reads it back through a table.
Tensor through(const void* table, const Tensor& state, const Tensor& x) {
  return hand_over(x, state.data(), [&](float* out) { once(Follow{out, table}); });
}

float talked_through = 0;

}  // namespace

TEST_CASE("optimize runs branches side by side, at every shape and once loaded", "[optimize]") {
  const auto w = floats<Cpu>({3});
  const auto branches = [&](const Tensor& x) {
    const Tensor left = (x + 1) * 2;
    const Tensor right = (x - 1) * 3;
    Tensor first = rp::empty<float, Cpu>({1});
    Tensor second = rp::empty<float, Cpu>({1});
    once(Next{first.data(), w.data()});
    once(Next{second.data(), w.data()});
    return std::tuple(left + right, first + second);
  };
  const rp::InputInfo<float> input{"x", {rp::Dim("n", 1, 1, 300)}};
  const Options options{.weights = {{"w", w}}};
  CHECK(critical_path_of(rp::compile<Cpu>(branches, options, input)) == 8);

  const auto fast = compiled_then_loaded(rp::compile<Cpu>(branches, optimizing(options), input));
  CHECK(rp::detail::Inside::of(fast).engine->function().variants->size() == 1);
  for (std::size_t n = 1; n <= 300; ++n) {
    REQUIRE(critical_path_of(fast, n - 1) == 3);
    const auto results = fast(floats<Cpu>(Values(n, static_cast<float>(n))));
    REQUIRE(values(results[0].as<float>()) == Values(n, 5 * static_cast<float>(n) - 1));
    REQUIRE(values(results[1].as<float>()) == Values{8});
  }
}

TEST_CASE("an optimized executable nests, and takes scalars and random numbers", "[optimize]") {
  const auto inner = optimized([](const Tensor& x) { return (x + 1) * (x + 2); });
  const auto outer = [&](const Tensor& x, const Tensor& gain) {
    const Tensor noise = rp::uniform<float, Cpu>({1});
    const Tensor twice = rp::as<float>(inner(x)) + rp::as<float>(inner(x + 1));
    return twice * gain.reshape({1}) + noise;
  };
  const auto fast = rp::compile<Cpu>(outer, optimizing(), rp::InputInfo<float>{"x", {1}},
                                     rp::ScalarInfo<float>{"gain"});
  CHECK(critical_path_of(fast) < plan_of(fast).graph.nodes.size());
  for (int call = 0; call < calls; ++call) {
    const auto x = floats<Cpu>({static_cast<float>(call)});
    rp::manual_seed<Cpu>(7);
    const Values expected = values(outer(x, rp::full<float, Cpu>({}, 2)));
    rp::manual_seed<Cpu>(7);
    REQUIRE(values(fast(x, 2.0)) == expected);
  }
}

TEST_CASE("a write that the sample never makes keeps its order", "[optimize]") {
  const auto flag = floats<Cpu>({0});
  const auto fast = optimized(
      [&](const Tensor& x) {
        float* raised = flag.data();
        once([raised, in = x.data()](std::int64_t) {
          if (std::isnan(*in)) *raised += 1;
        });
        return flag + 0;
      },
      {.state = {{"flag", flag}}});
  const auto nan = floats<Cpu>({std::numeric_limits<float>::quiet_NaN()});
  for (int call = 1; call <= calls; ++call)
    REQUIRE(values(fast(nan)) == Values{static_cast<float>(call)});
}

TEST_CASE("slices of one tensor keep their order, even if they do not overlap", "[optimize]") {
  const auto whole = floats<Cpu>(Values(8));
  const Tensor low = whole.slice(0, GENERATE(3, 6));
  const Tensor high = whole.slice(4, 8);
  const auto reach_across = [&](const Tensor& x) {
    return hand_over(x, high.data() + 3, [&](float* out) {
      once([out, first = low.data()](std::int64_t) { *out = first[7]; });
    });
  };
  check_adds(optimized(reach_across, {.state = {{"low", low}, {"high", high}}}), 1);
}

TEST_CASE("borrows keep their order where the bounds of their memory are unknown", "[optimize]") {
  std::array<float, 8> memory{};
  const auto low = Tensor::borrow(memory.data(), {2});
  const auto high = Tensor::borrow(&memory[4], {4});
  const auto reach_across = [&](const Tensor& x) {
    return hand_over(x, high.data(), [&](float* out) {
      once([out, first = low.data()](std::int64_t) { *out = first[4]; });
    });
  };
  check_adds(optimized(reach_across, {.state = {{"low", low}, {"high", high}}}), 1);
}

TEST_CASE("a kernel keeps its order if its pointer lies outside its tensor", "[optimize]") {
  const auto from_before = [](const Tensor& x) {
    const Tensor first = x + 1;
    const Tensor second = x * 0;
    Tensor out = rp::empty<float, Cpu>({1});
    once([to = out.data(), before = address_of(first.data()) - 4](std::int64_t) {
      *to = float_at(before + 4);
    });
    return out;
  };
  const auto fast = optimized(from_before);
  CHECK(plan_of(fast).graph.edges == std::vector<rp::detail::Edge>{{0, 2}, {1, 2}});
  check_adds(fast, 1);
}

TEST_CASE("a pointer to a tensor's end keeps its order, though it starts another", "[optimize]") {
  // Each fills a block, so some two of them are neighbours.
  std::vector<Tensor> all;
  while (all.size() < 2 || all[all.size() - 2].data() + 128 != all.back().data())
    all.push_back(rp::zeros<float, Cpu>({128}));
  const Tensor& state = all[all.size() - 2];
  const auto from_the_end = [&](const Tensor& x) {
    return hand_over(x, state.data() + 127, [&](float* out) {
      once([out, end = state.data() + 128](std::int64_t) { *out = end[-1]; });
    });
  };
  check_adds(optimized(from_the_end, {.weights = {{"w", all.back()}}, .state = {{"s", state}}}), 1);
}

TEST_CASE("a pointer that is not aligned keeps its order", "[optimize]") {
  const auto state = floats<Cpu>({0});
  const auto packed = [&](const Tensor& x) {
    return hand_over(x, state.data(), [&](float* out) {
      std::array<std::byte, 16> bytes{};
      rp::detail::write_at(bytes, 3, state.data());
      once([out, bytes](std::int64_t) { *out = *rp::detail::read_at<const float*>(bytes, 3); });
    });
  };
  check_adds(optimized(packed, {.state = {{"s", state}}}), 1);
}

TEST_CASE("an input keeps its order against state, since a call may pass state", "[optimize]") {
  const auto state = floats<Cpu>({0});
  const auto fast = optimized(
      [&](const Tensor& x) {
        Tensor before = x + 0;
        state += 1;
        return before;
      },
      {.state = {{"s", state}}});
  for (int call = 0; call < calls; ++call)
    REQUIRE(values(fast(state)) == Values{static_cast<float>(call)});
}

TEST_CASE("a kernel keeps its order if another hides an address in its data", "[optimize]") {
  const bool as_offset = GENERATE(false, true);
  const auto through_table = [&](const Tensor& x) {
    const Tensor target = rp::empty<float, Cpu>({1});
    const auto table = rp::empty<double, Cpu>({1});
    const auto base = [as_offset](const double* entry) {
      return as_offset ? address_of(entry) : 0;
    };
    once([base, entry = table.data(), to = target.data()](std::int64_t) {
      *entry = std::bit_cast<double>(address_of(to) - base(entry));
    });
    const Tensor out = hand_over(x, target.data(), [&](float* result) {
      once([base, result, entry = table.data()](std::int64_t) {
        *result = float_at(base(entry) + std::bit_cast<std::uint64_t>(*entry));
      });
    });
    // Nothing shows once the call has ended.
    once([entry = table.data()](std::int64_t) { *entry = 0; });
    return out + 0;
  };
  check_adds(optimized(through_table), 1);
}

TEST_CASE("a temporary stays in place for as long as a table may lead to it", "[optimize]") {
  const auto overtaken = [](const Tensor& x) {
    const auto table = rp::empty<std::uint64_t, Cpu>({1});
    const Tensor target = x + 1;
    once([entry = table.data(), to = target.data()](std::int64_t) {
      *entry = std::bit_cast<std::uint64_t>(to);
    });
    Tensor meanwhile = chase<Cpu>(table, 1);
    meanwhile += 100;
    return chase<Cpu>(table, 1) + meanwhile * 0;
  };
  check_adds(optimized(overtaken), 1);
}

TEST_CASE("a kernel keeps its order if a weight or state hides an address", "[optimize]") {
  const auto state = floats<Cpu>({0});
  const auto address = table_of<Cpu>({state.data()}).view<double>();

  SECTION("from the start") {
    const auto read = [&](const Tensor& x) { return through(address.data(), state, x); };
    check_adds(optimized(read, {.weights = {{"t", address}}, .state = {{"s", state}}}), 1);
  }
  SECTION("that each call leaves for the next") {
    const auto table = rp::zeros<double, Cpu>({1});
    const auto read_then_fill = [&](const Tensor& x) {
      Tensor out = through(table.data(), state, x);
      once([entry = table.data(), to = state.data()](std::int64_t) {
        *entry = std::bit_cast<double>(to);
      });
      return out;
    };
    const auto fast = optimized(read_then_fill, {.state = {{"t", table}, {"s", state}}});
    fast(floats<Cpu>({0}));
    check_adds(fast, 1);
  }
}

TEST_CASE("a kernel keeps its order if its table is filled only after compile", "[optimize]") {
  const auto state = floats<Cpu>({0});
  const auto table = rp::zeros<std::uint64_t, Cpu>({1});
  Options options{.state = {{"s", state}}};
  const auto check = [&](auto function) {
    const auto fast = optimized(function, options);
    rp::copy(table, table_of<Cpu>({state.data()}));
    check_adds(fast, 1);
  };

  SECTION("a weight") {
    options.weights = {{"t", table}};
    check([&](const Tensor& x) { return through(table.data(), state, x); });
  }
  SECTION("a copy of one") {
    options.weights = {{"t", table}};
    check([&](const Tensor& x) {
      const auto copy = rp::empty<std::uint64_t, Cpu>({1});
      rp::copy(copy, table);
      return through(copy.data(), state, x);
    });
  }
  SECTION("memory of unknown type") {
    check([&, raw = table.data()](const Tensor& x) { return through(raw, state, x); });
  }
  SECTION("an input") {
    const auto fast = rp::compile<Cpu>(
        [&](const Tensor& x, const Table<Cpu>& given) { return through(given.data(), state, x); },
        optimizing(options), rp::InputInfo<float>{"x", {1}},
        rp::InputInfo<std::uint64_t>{"table", {1}}.in_place());
    for (int call = 0; call < calls; ++call) {
      const auto x = static_cast<float>(10 * call);
      REQUIRE(values(fast(floats<Cpu>({x}), table_of<Cpu>({state.data()}))) == Values{x + 1});
    }
  }
}

TEST_CASE("a kernel keeps its order if only other data would fill its table", "[optimize]") {
  const auto state = floats<Cpu>({0});
  const auto fill_and_read = [&](const Tensor& x, const auto& entries) {
    void* const table = entries.data();
    once([table, in = x.data(), to = state.data()](std::int64_t) {
      *static_cast<std::uint64_t*>(table) = *in >= 1000 ? address_of(to) : 0;
    });
    return through(table, state, x);
  };
  const auto in_temporary = [&]<class T>(const Tensor& x, T /*type*/) {
    return fill_and_read(x, rp::empty<T, Cpu>({8 / sizeof(T)}));
  };
  const auto scratch = rp::empty<std::uint64_t, Cpu>({1});
  const Options options{.state = {{"s", state}}, .scratch = {scratch}};
  const auto check = [&](auto function) { check_adds(optimized(function, options), 1, 1000); };

  check([&](const Tensor& x) { return in_temporary(x, std::uint64_t{}); });
  check([&](const Tensor& x) { return in_temporary(x, std::int64_t{}); });
  check([&](const Tensor& x) { return in_temporary(x, std::uint8_t{}); });
  check([&](const Tensor& x) { return fill_and_read(x, scratch); });
}

TEST_CASE("the kernels of a nested executable keep their order, as it may have a table",
          "[optimize]") {
  const auto inner = rp::compile<Cpu>(
      [](const Tensor& target) {
        const auto table = rp::empty<std::uint64_t, Cpu>({1});
        once([entry = table.data(), to = target.data()](std::int64_t) {
          *entry = *to >= 1000 ? address_of(to) : 0;
        });
        Tensor out = rp::empty<float, Cpu>({1});
        once(Follow{out.data(), table.data()});
        return out;
      },
      rp::InputInfo<float>{"target", {1}});
  const auto outer = [&](const Tensor& x) {
    Tensor target = x + 1;
    Tensor out = inner(target);
    target *= 0;
    return out;
  };
  check_adds(optimized(outer), 1, 1000);
}

TEST_CASE("kernels that talk through pinned memory keep their order", "[optimize]") {
  const rp::PinnedBuffer<float, Cpu> pinned(1);
  const auto through_pinned = [&](const Tensor& x) {
    return hand_over(x, pinned.data(), [&](float* out) { once(Next{out, pinned.data()}); });
  };
  check_adds(optimized(through_pinned), 2);
}

TEST_CASE("a host callback keeps its order", "[optimize]") {
  const auto state = floats<Cpu>({0});
  float* const total = state.data();
  std::vector<float> seen;
  const auto fast = optimized(
      [&](const Tensor& /*x*/) {
        state += 1;
        rp::current_stream<Cpu>().enqueue([&] { seen.push_back(*total); });
      },
      {.state = {{"s", state}}});
  seen.clear();
  Values expected;
  for (int call = 1; call <= calls; ++call) {
    fast(floats<Cpu>({0}));
    expected.push_back(static_cast<float>(call));
  }
  rp::synchronize<Cpu>();
  CHECK(seen == expected);
}

TEST_CASE("with no promise, functors keep their order, as they may share a variable",
          "[optimize]") {
  const auto through_variable = [](const Tensor& x) {
    const Tensor sum = (x + 1) + (x * 0);
    once([in = sum.data()](std::int64_t) { talked_through = *in; });
    Tensor out = rp::empty<float, Cpu>({1});
    once([to = out.data()](std::int64_t) { *to = talked_through; });
    return out;
  };
  const auto fast =
      rp::compile<Cpu>(through_variable, {.optimize = true}, rp::InputInfo<float>{"x", {1}});
  CHECK(critical_path_of(fast) == 4);
  check_adds(fast, 1);
}

TEST_CASE("a graph stays as it was captured if unknown code runs on a branch", "[optimize]") {
  const rp::Stream<Cpu> side;
  const auto w = floats<Cpu>({1});
  const auto forked = [&](const Tensor& x) {
    Tensor beside;
    {
      const rp::StreamGuard on(side);
      beside = rp::empty<float, Cpu>({1});
      once(Next{beside.data(), w.data()});
    }
    return (x + 1) + (x * 0) - beside;
  };
  const rp::InputInfo<float> input{"x", {1}};
  CHECK(plan_of(rp::compile<Cpu>(forked, {.optimize = true}, input)).graph.edges ==
        plan_of(rp::compile<Cpu>(forked, input)).graph.edges);
}

TEST_CASE("optimize takes a narrower order where the widest needs too much scratch", "[optimize]") {
  constexpr std::int64_t floats_in_4_mib = 1 << 20;
  constexpr std::size_t parts = 12;
  const auto large_parts = [](const Tensor& x) {
    std::vector<Tensor> results;
    for (std::size_t i = 0; i < parts; ++i) {
      const Tensor large = rp::empty<float, Cpu>({floats_in_4_mib});
      once(Next{large.data(), x.data()});
      results.push_back(rp::empty<float, Cpu>({1}));
      once(Next{results.back().data(), large.data()});
    }
    return results;
  };
  const auto fast = optimized(large_parts);
  CHECK(plan_of(fast).arena_bytes <= (2 * 4 + 16) * mebibyte);
  CHECK(critical_path_of(fast) < parts);
  for (int call = 0; call < calls; ++call) {
    const auto results = fast(floats<Cpu>({static_cast<float>(call)}));
    for (std::size_t i = 0; i < parts; ++i)
      REQUIRE(values(results[i].as<float>()) == Values{static_cast<float>(call + 2)});
  }
}

TEST_CASE("optimize refuses a function that it changes, or that is too long", "[optimize]") {
  const auto broken_promise = [](const Tensor& x) {
    Tensor out = rp::empty<float, Cpu>({1});
    once([in = x.data()](std::int64_t) { talked_through = *in; });
    for (int i = 0; i < 20; ++i)
      once([i](std::int64_t) { talked_through = 2 * talked_through + static_cast<float>(i); });
    once([to = out.data()](std::int64_t) { *to = talked_through; });
    return out;
  };
  CHECK_ERROR(optimized(broken_promise), rp::CaptureError, "optimize changes the result");

  const auto too_long = [](const Tensor& /*x*/) {
    for (int i = 0; i <= 20'000; ++i) once([](std::int64_t) {});
  };
  CHECK_THAT(tuning_of(optimized(too_long)).kept_because, ContainsSubstring("20,000 nodes"));
}

}  // namespace optimize_test
