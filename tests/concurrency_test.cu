// Calls beside other calls, and beside `compile`.

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/ops.hpp>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "support/executables.hpp"
#include "support/scale.hpp"

using namespace rp::test;

REPRISE_TEST_BOTH("threads each get their own answers, on one stream or on many", "[call]") {
  require_device<TestType>();
  const auto scale = compiled_then_loaded(make_scale<TestType>());
  // With 5 each, there are more streams than lanes.
  const std::size_t streams_each = GENERATE(0U, 1U, 5U);
  std::vector<std::future<int>> threads;
  threads.reserve(8);
  for (int t = 0; t < 8; ++t) {
    threads.push_back(std::async(std::launch::async, [&, t] {
      std::vector<rp::Stream<TestType>> streams(streams_each);
      if (streams.empty()) streams.push_back(rp::default_stream<TestType>());
      int right = 0;
      for (std::size_t i = 0; i < 50; ++i) {
        const rp::StreamGuard guard(streams[i % streams.size()]);
        const auto x = static_cast<float>(1000 * t) + static_cast<float>(i);
        right +=
            values(scale(rp::full<float, TestType>({2}, x))) == Values{2 * (x + 1), 3 * (x + 1)};
      }
      return right;
    }));
  }
  for (auto& thread : threads) CHECK(thread.get() == 50);
}

REPRISE_TEST_BOTH("a call does not wait for a call on another stream", "[call]") {
  require_device<TestType>();
  if (is_instrumented<TestType>()) REPRISE_SKIP("compute-sanitizer makes launches wait");
  const auto scale = compiled_then_loaded(make_scale<TestType>());
  const rp::Stream<TestType> held;
  const rp::Stream<TestType> free;
  const auto x = floats<TestType>({1, 2});
  const rp::StreamGuard guard(free);
  scale.on(held)(x);
  scale(x);
  rp::synchronize<TestType>();

  Gate gate(held);
  const Floats<TestType> late = scale.on(held)(x);
  CHECK(values(scale(x)) == Values{4, 9});
  CHECK_FALSE(held.query());
  gate.open();
  CHECK(values(late) == Values{4, 9});
}

REPRISE_TEST_BOTH("a call sees all or none of a weight that another executable sets", "[call]") {
  require_device<TestType>();
  const auto weight = rp::zeros<float, TestType>({1});
  const auto alias = GENERATE(false, true) ? Floats<TestType>::borrow(weight.data(), {1}) : weight;
  const auto setter = rp::compile<TestType>([] {}, {.weights = {{"w", weight}}});
  const auto difference = rp::compile<TestType>([&] {
    auto first = alias + 0;
    for (int i = 0; i < 8; ++i) first = first + 0;
    return first - alias;
  });
  std::atomic<bool> done = false;
  auto setting = std::async(std::launch::async, [&] {
    const rp::Stream<TestType> stream;
    const rp::StreamGuard guard(stream);
    for (float next = 1; !done; ++next) {
      setter.set_weight("w", rp::full<float, TestType>({1}, next));
      stream.synchronize();
    }
  });
  const int calls = rp::GpuTag<TestType> ? 10'000 : 500;
  int whole = 0;
  for (int i = 0; i < calls; ++i) whole += values(difference()) == Values{0};
  done = true;
  setting.get();
  CHECK(whole == calls);
}

REPRISE_TEST_BOTH("calls that share state run in turn", "[call]") {
  require_device<TestType>();
  const auto count = rp::zeros<float, TestType>({});
  const auto tick = compiled_then_loaded(
      rp::compile<TestType>([&] { rp::copy(count, count + 1); }, {.state = {{"count", count}}}));
  // Another executable, with the same tensor as its state.
  const auto shared = tick.state().at("count").template as<float>();
  const auto tock =
      rp::compile<TestType>([&] { rp::copy(shared, shared + 1); }, {.state = {{"count", shared}}});
  std::vector<std::future<void>> threads;
  while (threads.size() < 8) {
    const auto& either = threads.size() % 2 == 0 ? tick : tock;
    threads.push_back(std::async(std::launch::async, [own = either.on(rp::Stream<TestType>())] {
      for (int i = 0; i < 100; ++i) own();
    }));
  }
  for (auto& thread : threads) thread.get();
  CHECK(values(tick.state().at("count").template as<float>()) == Values{800});
}

REPRISE_TEST_BOTH("an executable keeps serving on its stream while it is compiled in", "[call]") {
  require_device<TestType>();
  const auto weight = floats<TestType>({2, 3});
  const auto inner = rp::compile<TestType>([&](const auto& x) { return x * weight; },
                                           {.weights = {{"unused", floats<TestType>({0})}}},
                                           rp::InputInfo<float>{"x", {2}})
                         .on(rp::Stream<TestType>());
  const auto x = floats<TestType>({1, 2});
  const auto outer = rp::compile<TestType>(
      [&](const auto& in) {
        auto result = inner(in);
        CHECK(std::async(std::launch::async, [&] { return values(inner(x)); }).get() ==
              Values{2, 6});
        return result;
      },
      rp::InputInfo<float>{"x", {2}});
  const auto loaded = reloaded(outer);
  CHECK(values(loaded(x)) == Values{2, 6});
}

REPRISE_TEST_BOTH("a change that a compile would undo is refused until it returns", "[call]") {
  require_device<TestType>();
  auto count = floats<TestType>({0});
  const auto add_one = [&] { count += 1; };
  const rp::CompileOptions<TestType> stateful{.state = {{"count", count}}};
  const auto tick = rp::compile<TestType>(add_one, stateful);
  const auto scale = make_scale<TestType>();
  const auto x = floats<TestType>({1, 2});
  const auto nines = floats<TestType>({9, 9});
  const bool nested = GENERATE(false, true);
  const bool fails = GENERATE(false, true);
  tick();

  auto options = nested ? rp::CompileOptions<TestType>{} : stateful;
  int reports = 0;
  options.progress = [&](std::uint64_t /*done*/, std::uint64_t /*total*/) {
    ++reports;
    const auto elsewhere = [](auto work) { return std::async(std::launch::async, work).get(); };
    CHECK_ERROR(tick(), rp::CaptureError, "try again");
    CHECK_ERROR(elsewhere([&] { tick(); }), rp::CaptureError, "try again");
    CHECK_ERROR(elsewhere([&] { tick.verify(); }), rp::CaptureError, "try again");
    CHECK_ERROR(elsewhere([&] { scale.set_weight("weight", nines); }), rp::CaptureError,
                "try again");
    CHECK_ERROR(elsewhere([&] { return rp::compile<TestType>(add_one, stateful); }),
                rp::CaptureError, "one after the other");
    CHECK_ERROR(elsewhere([&] { return rp::compile<TestType>([&] { tick(); }); }), rp::CaptureError,
                "one after the other");
    // Weights are only read.
    CHECK(elsewhere([&] { return values(scale(x)); }) == Values{4, 9});
    CHECK(elsewhere([&] { return values(rp::compile<TestType>([&] { return scale(x); })()); }) ==
          Values{4, 9});
    if (fails) throw rp::Error("stopped");
  };
  const auto compile_outer = [&] {
    const auto function = [&](const Floats<TestType>& in) {
      nested ? static_cast<void>(tick()) : add_one();
      return scale(in);
    };
    return rp::compile<TestType>(function, options, rp::InputInfo<float>{"x", {2}});
  };
  if (fails) {
    CHECK_ERROR(compile_outer(), rp::Error, "stopped");
  } else {
    static_cast<void>(compile_outer());
  }
  CHECK(reports == 1);
  tick();
  CHECK(values(count) == Values{2});
  scale.set_weight("weight", nines);
  CHECK(values(scale(x)) == Values{18, 27});
}

REPRISE_TEST_BOTH("what waits for calls to end is refused inside a compiled function", "[call]") {
  require_device<TestType>();
  auto count = floats<TestType>({0});
  const auto tick = rp::compile<TestType>([&] { count += 1; }, {.state = {{"count", count}}});
  const auto scale = make_scale<TestType>();
  const auto x = floats<TestType>({1, 2});
  CHECK_ERROR(rp::compile<TestType>([&] { tick.verify(); }), rp::CaptureError, "before or after");
  CHECK_ERROR(rp::compile<TestType>([&] { tick.save(TemporaryFile().path()); }), rp::CaptureError,
              "before or after");
  CHECK_ERROR(rp::compile<TestType>([&] { scale.set_weight("weight", x); }), rp::CaptureError,
              "before or after");
  tick();
  CHECK(values(count) == Values{1});
  CHECK(values(scale(x)) == Values{4, 9});
}

REPRISE_TEST_BOTH("no call is lost while another thread compiles with its state", "[call]") {
  require_device<TestType>();
  auto count = floats<TestType>({0});
  const auto tick = rp::compile<TestType>([&] { count += 1; }, {.state = {{"count", count}}});
  std::atomic<bool> done = false;
  auto server = std::async(std::launch::async, [&] {
    const rp::StreamGuard guard{rp::Stream<TestType>()};
    float served = 0;
    for (int i = 0; i < 100'000 && (served == 0 || !done); ++i) {
      try {
        tick();
        ++served;
      } catch (const rp::CaptureError&) {
        std::this_thread::yield();
      }
      rp::current_stream<TestType>().synchronize();
    }
    return served;
  });
  for (int i = 0; i < 10; ++i) CHECK_NOTHROW(rp::compile<TestType>([&] { tick(); }));
  done = true;
  const float served = server.get();
  CHECK(values(count) == Values{served});
}
