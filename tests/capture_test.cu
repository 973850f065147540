#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "support/functions.hpp"

using namespace rp::test;

namespace {

/// Its input's address is in a form that no relocation describes.
struct ReadEncoded {
  float* out;
  std::uint64_t quarter_of_address;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = reinterpret_cast<const float*>(quarter_of_address * 4)[i];
  }
};
REPRISE_REGISTER_KERNEL("test.read_encoded", ReadEncoded);

template <class Tag>
Floats<Tag> read_encoded(const Floats<Tag>& x) {
  auto out = rp::empty<float, Tag>(x.shape());
  rp::for_each_index<Tag>(x.size(),
                          ReadEncoded{out.data(), reinterpret_cast<std::uint64_t>(x.data()) / 4});
  return out;
}

struct SumBetween {
  float* out;
  const float* before_first;
  const float* end;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = 0;
    for (const float* p = before_first + 1; p != end; ++p) out[i] += *p;
  }
};
REPRISE_REGISTER_KERNEL("test.sum_between", SumBetween);

struct Clamp {
  float* values;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    values[i] = values[i] < 0 || values[i] > 1 ? 0 : values[i];
  }
};

}  // namespace

REPRISE_TEST_BOTH("compiling leaves state as it was, and a call changes it once", "[capture]") {
  require_device<TestType>();
  const auto count = rp::full<std::int32_t, TestType>({}, 41);
  const auto tick = rp::compile<TestType>([&] { count += 1; }, {.state = {{"count", count}}});
  CHECK(count.to_vector()[0] == 41);
  tick();
  CHECK(count.to_vector()[0] == 42);

  const auto loaded = reloaded(tick);
  loaded();
  CHECK(loaded.state().at("count").template as<std::int32_t>().to_vector()[0] == 43);
  CHECK(count.to_vector()[0] == 42);
}

REPRISE_TEST_BOTH("a write to a weight or an input is refused, and undone", "[capture]") {
  require_device<TestType>();
  const auto outer = floats<TestType>({1, 2});
  const auto write = [&](const auto& x) { outer += x; };

  CHECK_ERROR(unary<TestType>(write, {.weights = {{"w", outer}}}), rp::CaptureError,
              "writes to the weight 'w'");
  CHECK(outer.to_vector() == Values{1, 2});
  CHECK_ERROR(unary<TestType>([](const auto& x) { x += 1; }), rp::CaptureError,
              "writes to its input 'x'");
}

REPRISE_TEST_BOTH("a write is refused also when the sample hides it", "[capture]") {
  require_device<TestType>();
  const rp::InputInfo<std::int32_t> whole{"x", {2}};
  const auto total = rp::zeros<std::int32_t, TestType>({2});
  CHECK_ERROR(rp::compile<TestType>([](const auto& x) { x *= 2; }, whole), rp::CaptureError,
              "writes to its input");
  CHECK_ERROR(rp::compile<TestType>([&](const auto& x) { total += x; },
                                    {.weights = {{"total", total}}}, whole),
              rp::CaptureError, "weights are only read");
  const auto clamp = [](const Floats<TestType>& x) {
    rp::for_each_index<TestType>(2, Clamp{x.data()});
  };
  CHECK_ERROR(unary<TestType>(clamp), rp::CaptureError, "writes to its input");
  CHECK_ERROR(rp::compile<TestType>([] { rp::manual_seed<TestType>(1); }), rp::CaptureError,
              "sets the seed");
}

REPRISE_TEST_BOTH("a function can ask whether it is being captured, and so skip a read",
                  "[capture]") {
  require_device<TestType>();
  int captures = 0;
  int reads = 0;
  const auto twice = unary<TestType>([&](const Floats<TestType>& x) {
    CHECK(rp::mem_get_info<TestType>().free > 0);
    if (rp::is_current_stream_capturing<TestType>()) {
      ++captures;
    } else if (!x.to_vector().empty()) {
      ++reads;
    }
    return x + x;
  });
  CHECK(captures > 0);
  CHECK(reads > 0);
  CHECK_FALSE(rp::is_current_stream_capturing<TestType>());
  CHECK(values(twice(floats<TestType>({1, 2}))) == Values{2, 4});
}

REPRISE_TEST_BOTH("another's capture shows only while its stream is current", "[capture]") {
  require_device<TestType>();
  using Graphs = typename rp::detail::BackendOf<TestType>::Graphs;
  const rp::Stream<TestType> stream;
  Graphs::begin_capture(stream.native_handle());
  CHECK_FALSE(rp::is_current_stream_capturing<TestType>());
  const rp::StreamGuard guard(stream);
  CHECK(rp::is_current_stream_capturing<TestType>());
  static_cast<void>(Graphs::end_capture(stream.native_handle()));
  CHECK_FALSE(rp::is_current_stream_capturing<TestType>());
}

REPRISE_TEST_BOTH("a tensor that is declared in part is kept whole", "[capture]") {
  require_device<TestType>();
  const auto whole = floats<TestType>({1, 2, 3, 4});
  const auto part = whole.slice(1, 3);
  const auto x = rp::ones<float, TestType>({4});
  const rp::InputInfo<float> four{"x", {4}};
  const auto times = [&](const auto& in) { return in * whole; };
  const auto declared = reloaded(rp::compile<TestType>(times, {.weights = {{"part", part}}}, four));
  CHECK(values(declared(x)) == Values{1, 2, 3, 4});
  const auto add = rp::compile<TestType>([&](const auto& in) { whole += in; },
                                         {.state = {{"part", part}}}, four);
  CHECK(whole.to_vector() == Values{1, 2, 3, 4});
  add(x);
  CHECK(whole.to_vector() == Values{2, 3, 4, 5});
  whole -= x;

  float* raw = whole.data();
  const auto longer = [&](const Floats<TestType>& in) {
    return in * Floats<TestType>::borrow(raw, in.shape());
  };
  const rp::InputInfo<float> any{"x", {rp::Dim{"n", 1, 1, 4}}};
  const auto borrowed = reloaded(rp::compile<TestType>(longer, any));
  CHECK(values(borrowed(x)) == Values{1, 2, 3, 4});
}

REPRISE_TEST_BOTH("declarations that contradict each other are refused", "[capture]") {
  require_device<TestType>();
  const auto w = floats<TestType>({1, 2});
  const auto same = [](const auto& x) { return x; };
  CHECK_ERROR(unary<TestType>(same, {.weights = {{"w", w}}, .state = {{"w", w}}}),
              rp::ArgumentError, "named 'w'");
  CHECK_ERROR(unary<TestType>(same, {.state = {{"s", w.as_const()}}}), rp::ArgumentError,
              "'s' is const");
  CHECK_ERROR(unary<TestType>(same, {.output_names = {"a", "b"}}), rp::ArgumentError,
              "has 2 names");
  CHECK_ERROR(unary<TestType>(same, {.tolerance = -1}), rp::ArgumentError, "tolerance");
  const rp::InputInfo<float> x{"x", {2}};
  CHECK_ERROR(rp::compile<TestType>([](const auto&, const auto&) {}, x, x), rp::ArgumentError,
              "two inputs are named 'x'");
  CHECK_ERROR(rp::compile<TestType>(same, rp::InputInfo<float>{"x", {-1}}), rp::ArgumentError,
              "with a Dim");
}

REPRISE_TEST_BOTH("replays draw the random numbers that eager calls would", "[capture][random]") {
  require_device<TestType>();
  const auto noise = [] {
    return rp::uniform<float, TestType>({5}) + rp::normal<float, TestType>({5});
  };
  rp::manual_seed<TestType>(7);
  std::vector<Values> eager(6);
  for (Values& drawn : eager) drawn = noise().to_vector();
  CHECK(eager[0] != eager[1]);

  rp::manual_seed<TestType>(7);
  const auto compiled = compiled_then_loaded(rp::compile<TestType>(noise));
  for (const Values& drawn : eager) CHECK(values(compiled()) == drawn);

  const auto nested = rp::compile<TestType>([&] { return compiled(); });
  rp::manual_seed<TestType>(7);
  for (std::size_t i = 0; i < eager.size(); i += 3) {
    CHECK(values(compiled()) == eager[i]);
    CHECK(noise().to_vector() == eager[i + 1]);
    CHECK(values(nested()) == eager[i + 2]);
  }
  rp::manual_seed<TestType>(8);
  CHECK(values(compiled()) != eager[0]);
}

REPRISE_TEST_BOTH("work on a stream outside the capture is an error", "[capture]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  const auto outside = floats<TestType>({0, 0});
  float* kept = outside.data();
  const auto escape = [&](const Floats<TestType>& x) {
    auto out = rp::empty<float, TestType>({2});
    Backend<TestType>::copy(out.data(), x.data(), 8, other.native_handle());
    return out;
  };
  CHECK_ERROR(unary<TestType>(escape), rp::CaptureError, "escaped the capture");

  // What the warm-up leaves in long-lived memory must not pass for the graph's own work.
  const auto through_memory = [&](const Floats<TestType>& x) {
    Backend<TestType>::copy(kept, x.data(), 8, other.native_handle());
    [[maybe_unused]] const typename Backend<TestType>::RelaxedCaptureMode relaxed;
    Backend<TestType>::synchronize(other.native_handle());
    return outside + 1;
  };
  CHECK_THROWS_AS(unary<TestType>(through_memory, {.state = {{"outside", outside}}}),
                  rp::CaptureError);
  CHECK(outside.to_vector() == Values{0, 0});
}

REPRISE_TEST_BOTH("waiting inside the function is an error that says so", "[capture]") {
  require_device<TestType>();
  using X = const Floats<TestType>&;
  const auto waits = GENERATE(
      as<void (*)(X)>{}, +[](X x) { static_cast<void>(x.to_vector()); },
      +[](X) { rp::current_stream<TestType>().synchronize(); },
      +[](X) { static_cast<void>(rp::current_stream<TestType>().query()); },
      +[](X) { rp::current_stream<TestType>().record_event().synchronize(); },
      +[](X) { rp::synchronize<TestType>(); });
  CHECK_ERROR(unary<TestType>(waits), rp::CaptureError,
              "synchronised, queried a stream or event, or read a value");
  CHECK(values(unary<TestType>([](X x) { return x + x; })(floats<TestType>({1, 2}))) ==
        Values{2, 4});
}

REPRISE_TEST_BOTH("a fork must be joined, by an event or by using its result", "[capture]") {
  require_device<TestType>();
  const rp::Stream<TestType> side;
  enum class Join : std::uint8_t { never, by_event, by_use };
  const auto fork = [&](Join join) {
    return unary<TestType>([&](const Floats<TestType>& x) {
      const auto main = rp::current_stream<TestType>();
      auto left = x + 1;
      Floats<TestType> right;
      side.wait_event(main.record_event());
      {
        const rp::StreamGuard guard(side);
        right = (x * 10) + rp::ones<float, TestType>({2});
      }
      left = (left * 2) * 2;
      if (join == Join::by_event) main.wait_event(side.record_event());
      return join == Join::never ? left : left + right;
    });
  };
  CHECK_ERROR(fork(Join::never), rp::CaptureError, "never joined");
  CHECK(side.query());
  const auto joined = compiled_then_loaded(fork(GENERATE(Join::by_event, Join::by_use)));
  CHECK(values(joined(floats<TestType>({1, 2}))) == Values{19, 33});
}

REPRISE_TEST_BOTH("an exception from the function arrives whole, and leaves no trace",
                  "[capture]") {
  require_device<TestType>();
  const rp::Stream<TestType> current;
  const rp::Stream<TestType> side;
  const rp::StreamGuard guard(current);
  const auto count = rp::zeros<float, TestType>({});
  rp::synchronize<TestType>();
  const std::size_t allocated = rp::memory_allocated<TestType>();

  int runs_left = GENERATE(0, 1, 2, 3);  // the warm-up, either capture, or the eager reference
  const auto function = [&](const Floats<TestType>& x) {
    const rp::StreamGuard forked(side);
    auto y = x + (count += 1);
    if (runs_left-- == 0) throw std::out_of_range("mine");
    return y;
  };
  CHECK_ERROR(unary<TestType>(function, {.state = {{"count", count}}}), std::out_of_range, "mine");
  CHECK(rp::current_stream<TestType>() == current);
  CHECK(side.query());
  CHECK(rp::memory_allocated<TestType>() == allocated);
  const auto retried = unary<TestType>(function, {.state = {{"count", count}}});
  CHECK(values(retried(floats<TestType>({1, 2}))) == Values{2, 3});
}

REPRISE_TEST_BOTH("host data is frozen, but a pinned buffer is read at each call", "[capture]") {
  require_device<TestType>();
  const auto frozen = compiled_then_loaded(unary<TestType>([](const auto& x) {
    Values local{10, 20};
    auto sum = x + floats<TestType>(local);
    local = {-1, -1};
    return sum;
  }));
  CHECK(values(frozen(floats<TestType>({1, 2}))) == Values{11, 22});

  const rp::PinnedBuffer<float, TestType> in(2);
  const rp::PinnedBuffer<float, TestType> out(2);
  const auto live = unary<TestType>([&](const auto& x) {
    const auto y = rp::empty<float, TestType>({2});
    rp::copy(y, in);
    rp::copy(out, x + y);
  });
  for (const float value : {5.0F, 6.0F}) {
    in.span()[1] = value;
    live(floats<TestType>({1, 2}));
    CHECK(out.span()[1] == 2 + value);
  }
  CHECK_ERROR(live.save(TemporaryFile().path()), rp::CaptureError,
              "node 0 (a copy) points to pinned memory");
}

REPRISE_TEST_BOTH("a raw copy to or from pageable memory is refused", "[capture]") {
  require_device<TestType>();
  Values host(2);
  const auto copy = [](void* to, const void* from) {
    Backend<TestType>::copy(to, from, 8, rp::current_stream<TestType>().native_handle());
  };
  CHECK_ERROR(unary<TestType>([&](const auto& x) { copy(host.data(), x.data()); }),
              rp::CaptureError, "reads a value to the host");
  CHECK_ERROR(unary<TestType>([&](const auto& x) { copy((x + x).data(), host.data()); }),
              rp::CaptureError, "not pinned");
}

REPRISE_TEST_BOTH("a host callback runs at each call, and cannot be saved", "[capture]") {
  require_device<TestType>();
  auto calls = std::make_shared<std::atomic<int>>(0);
  const auto counted = unary<TestType>([&](const auto& x) {
    rp::current_stream<TestType>().enqueue([calls] { ++*calls; });
    return x + x;
  });
  *calls = 0;
  CHECK_ERROR(counted.save(TemporaryFile().path()), rp::CaptureError, "node 0 (a host callback)");
  counted(floats<TestType>({1, 2}));
  CHECK(values(counted(floats<TestType>({1, 2}))) == Values{2, 4});
  CHECK(*calls == 2);
}

REPRISE_TEST_BOTH("an executable keeps its weights, and writes to no memory but its own",
                  "[capture]") {
  require_device<TestType>();
  const auto executable = [] {
    const auto seen = floats<TestType>({2, 3});
    const auto by_address = floats<TestType>({100, 200});
    const float* raw = by_address.data();
    return unary<TestType>([&](const auto& x) {
      auto y = (x + 1) * seen;
      rp::for_each_index<TestType>(2, Accumulate{y.data(), raw});
      return y;
    });
  }();
  rp::empty_cache<TestType>();
  std::vector<Floats<TestType>> sentinels;
  while (sentinels.size() < 64) sentinels.push_back(rp::full<float, TestType>({128}, -7));
  const auto either = compiled_then_loaded(executable);
  CHECK(values(either(floats<TestType>({1, 2}))) == Values{104, 209});
  CHECK(std::ranges::all_of(sentinels,
                            [](const auto& s) { return s.to_vector() == Values(128, -7); }));
}

REPRISE_TEST_BOTH("foreign memory is state unless it is declared as scratch", "[capture]") {
  require_device<TestType>();
  const auto memory = foreign_memory<TestType>(8);
  auto* raw = static_cast<float*>(memory.get());
  const auto view = Floats<TestType>::borrow(raw, {2}, memory);
  const auto total = [&](const Floats<TestType>& x) {
    rp::for_each_index<TestType>(2, Accumulate{raw, x.data()});
    return Floats<TestType>::borrow(raw, {2}) + 0;
  };
  const auto x = floats<TestType>({1, 2});

  SECTION("state") {
    const auto running = unary<TestType>(
        [&](const auto& in) { rp::for_each_index<TestType>(2, Accumulate{raw, in.data()}); });
    rp::copy(view, Values{0, 0});
    running(x);
    running(x);
    CHECK(view.to_vector() == Values{2, 4});
  }
  SECTION("scratch") {
    const auto through = compiled_then_loaded(unary<TestType>(
        [&](const auto& in) {
          rp::copy(view, in);
          return total(in);
        },
        {.scratch = {view}}));
    rp::copy(view, Values{7, 7});
    CHECK(values(through(x)) == Values{2, 4});
    CHECK(view.to_vector() == Values{7, 7});
  }
}

REPRISE_TEST_BOTH("writes through passing borrows are undone, with an owner or without",
                  "[capture]") {
  require_device<TestType>();
  const auto memory = foreign_memory<TestType>(24);
  auto* raw = static_cast<float*>(memory.get());
  const auto all = Floats<TestType>::borrow(raw, {6}, memory);
  rp::copy(all, Values{1, 2, 3, 4, 5, 6});
  const std::shared_ptr<void> owner = GENERATE(false, true) ? memory : nullptr;
  const bool fails = GENERATE(false, true);
  const auto overwrite = [&](const auto& /*x*/) {
    static_cast<void>(rp::empty<float, TestType>({0}));  // a borrow may take its place
    rp::copy(Floats<TestType>::borrow(raw, {1}, owner), Values{8});
    rp::copy(Floats<TestType>::borrow(raw, {6}, owner), Values(6, 7));
    if (fails) throw rp::Error("stopped");
  };
  const rp::CompileOptions<TestType> options{.state = {{"middle", all.slice(2, 4)}},
                                             .warm_up = GENERATE(false, true)};
  if (fails) {
    CHECK_ERROR(unary<TestType>(overwrite, options), rp::Error, "stopped");
  } else if (options.warm_up) {
    CHECK_ERROR(unary<TestType>(overwrite, options), rp::CaptureError, "declare it");
  } else {
    CHECK_NOTHROW(unary<TestType>(overwrite, options));
  }
  CHECK(all.to_vector() == Values{1, 2, 3, 4, 5, 6});
}

REPRISE_TEST_BOTH("a failure undoes a write to a tensor that was borrowed before", "[capture]") {
  require_device<TestType>();
  const auto outer = floats<TestType>({1, 2});
  float* const raw = outer.data();
  const auto write = [&](const auto& /*x*/) {
    static_cast<void>(Floats<TestType>::borrow(raw, {2}).data());
    outer += 10;
    throw rp::Error("stopped");
  };
  CHECK_ERROR(unary<TestType>(write), rp::Error, "stopped");
  CHECK(values(outer) == Values{1, 2});
}

REPRISE_TEST_BOTH("memory that is reused after a passing borrow keeps its new contents",
                  "[capture]") {
  require_device<TestType>();
  const auto memory = foreign_memory<TestType>(8);
  auto* raw = static_cast<float*>(memory.get());
  const auto table = Floats<TestType>::borrow(raw, {2}, memory);
  rp::copy(table, Values{0, 0});
  const auto contents = floats<TestType>({10, 20});
  bool first_run = true;
  const auto reuse = [&](std::int64_t borrowed) {
    if (!std::exchange(first_run, false)) return;
    static_cast<void>(Floats<TestType>::borrow(raw, {borrowed}).data());
    rp::for_each_index<TestType>(2, Accumulate{raw, contents.data()});
  };
  const auto x = floats<TestType>({1, 2});

  SECTION("as foreign memory") {
    const std::int64_t borrowed = GENERATE(1, 2);
    const auto add = unary<TestType>([&](const Floats<TestType>& in) {
      reuse(borrowed);
      auto sum = in + 0;
      rp::for_each_index<TestType>(2, Accumulate{sum.data(), raw});
      return sum;
    });
    CHECK(values(add(x)) == Values{11, 22});
  }
  SECTION("as a weight") {
    const auto add = unary<TestType>([&](const Floats<TestType>& in) {
      reuse(1);
      return in + table;
    });
    CHECK(values(add(x)) == Values{11, 22});
  }

  CHECK(values(table) == Values{10, 20});
}

REPRISE_TEST_BOTH("a borrow that is made and written at each run is state", "[capture]") {
  require_device<TestType>();
  const auto memory = foreign_memory<TestType>(8);
  auto* raw = static_cast<float*>(memory.get());
  const auto view = Floats<TestType>::borrow(raw, {2}, memory);
  rp::copy(view, Values{5, 0.5});
  const std::int64_t borrowed = GENERATE(1, 2);
  const bool read_first = GENERATE(false, true);
  const auto clamp = [&](const Floats<TestType>& x) {
    auto out = read_first ? x + view : x;
    rp::for_each_index<TestType>(1, Clamp{Floats<TestType>::borrow(raw, {borrowed}).data()});
    return out;
  };
  const auto executable = unary<TestType>(clamp);
  CHECK(values(view) == Values{5, 0.5});
  executable(floats<TestType>({1, 2}));
  rp::synchronize<TestType>();
  CHECK(values(view) == Values{0, 0.5});
}

REPRISE_TEST_BOTH("a passing borrow does not keep a lasting one from being put back", "[capture]") {
  require_device<TestType>();
  const auto memory = foreign_memory<TestType>(8);
  auto* raw = static_cast<float*>(memory.get());
  const auto lasting = Floats<TestType>::borrow(raw, {2});
  rp::copy(lasting, Values{10, 20});
  const auto add = unary<TestType>([&](const Floats<TestType>& x) { lasting += x; },
                                   {.state = {{"sum", lasting}}});
  bool first_run = true;
  const auto borrow_once = [&] {
    std::optional<Floats<TestType>> passing;
    if (std::exchange(first_run, false))
      static_cast<void>(passing.emplace(Floats<TestType>::borrow(raw, {2})).data());
    return passing;
  };

  SECTION("as an inner executable's state") {
    static_cast<void>(unary<TestType>([&](const Floats<TestType>& x) {
      const auto passing = borrow_once();
      add(x);
    }));
  }
  SECTION("after a failure") {
    const auto write = [&](const auto& /*x*/) {
      const auto passing = borrow_once();
      lasting += 1;
      throw rp::Error("stopped");
    };
    CHECK_ERROR(unary<TestType>(write), rp::Error, "stopped");
  }
  CHECK(values(lasting) == Values{10, 20});
}

REPRISE_TEST_BOTH("pointers just outside a tensor move with it", "[capture]") {
  require_device<TestType>();
  const auto sum = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& x) {
        auto out = rp::empty<float, TestType>({1});
        rp::for_each_index<TestType>(1, SumBetween{out.data(), x.data() - 1, x.data() + x.size()});
        return out;
      },
      rp::InputInfo<float>{"x", {128}}));
  CHECK(sum.signature().inputs[0].copied_because.empty());
  CHECK(values(sum(rp::ones<float, TestType>({128}))) == Values{128});
}

REPRISE_TEST_BOTH("an argument whose pointer cannot be proven is copied, and says why",
                  "[capture]") {
  require_device<TestType>();
  const rp::InputInfo<float> a{"a", {2}};
  const rp::InputInfo<float> b{"b", {2}};
  const auto sum = rp::compile<TestType>(
      [](const auto& x, const auto& y) { return read_encoded(x) + read_encoded(y * 2); }, a, b);
  CHECK_THAT(sum.signature().inputs[0].copied_because, ContainsSubstring("aligned bytes"));
  CHECK(sum.signature().inputs[1].copied_because.empty());
  CHECK(sum.signature().outputs[0].copied_because.empty());
  const auto first = sum(floats<TestType>({1, 2}), floats<TestType>({10, 20}));
  CHECK(values(sum.on(rp::Stream<TestType>())(floats<TestType>({3, 4}),
                                              floats<TestType>({0, 0}))) == Values{3, 4});
  CHECK(values(first) == Values{21, 42});
  CHECK_ERROR(sum.save(TemporaryFile().path()), rp::CaptureError, "for 'a'");

  const auto wrapper =
      rp::compile<TestType>([&](const auto& x, const auto& y) { return sum(x, y); }, a, b);
  CHECK_ERROR(wrapper.save(TemporaryFile().path()), rp::CaptureError, "aligned bytes");

  const auto weight = floats<TestType>({5, 6});
  rp::CompileOptions<TestType> options;
  if (GENERATE(false, true)) options.weights = {{"named", weight}};
  const auto hidden = rp::compile<TestType>([&] { return read_encoded(weight); }, options);
  CHECK(values(hidden()) == Values{5, 6});
  CHECK_ERROR(hidden.save(TemporaryFile().path()), rp::CaptureError, "no node holds its address");
}

REPRISE_TEST_BOTH("a function that does not repeat itself is refused, or given a tolerance",
                  "[capture]") {
  require_device<TestType>();
  float drift = 0;
  const auto wavering = [&](const auto& x) { return x + (drift += 1e-5F); };
  CHECK_ERROR(unary<TestType>(wavering), rp::CaptureError, "changes from run to run");
  CHECK_THROWS_AS(unary<TestType>(wavering, {.tolerance = 1e-7}), rp::CaptureError);
  CHECK(values(unary<TestType>(wavering, {.tolerance = 1e-3})(floats<TestType>({1, 2})))[1] ==
        Approx(2).margin(1e-2));

  int runs = 0;
  CHECK_ERROR(unary<TestType>([&](const auto& x) { return ++runs % 2 == 0 ? x + x : x * x; }),
              rp::CaptureError, "different work");
  Floats<TestType> last;
  CHECK_ERROR(unary<TestType>([&](const auto& x) { last = x + x; }), rp::CaptureError,
              "keeps a tensor that it made");
  CHECK_ERROR(unary<TestType>([](const auto&) { static_cast<void>(rp::compile<TestType>([] {})); }),
              rp::CaptureError, "compile was called inside");
}

REPRISE_TEST_BOTH("temporaries share scratch as their lifetimes end", "[capture]") {
  require_device<TestType>();
  constexpr std::int64_t count = 1 << 10;
  const auto chain = rp::compile<TestType>(
      [](Floats<TestType> x) {
        for (int i = 0; i < 50; ++i) x = x + 1;
        return x;
      },
      rp::InputInfo<float>{"x", {count}});
  const auto x = rp::zeros<float, TestType>({count});
  const std::size_t before = rp::memory_allocated<TestType>();
  const rp::Stream<TestType> new_lane;
  CHECK(values(chain.on(new_lane)(x)) == Values(count, 50));
  CHECK(rp::memory_allocated<TestType>() - before == 2 * count * sizeof(float));
}

REPRISE_TEST_BOTH("compiling and the rest of the library do not disturb each other", "[capture]") {
  require_device<TestType>();
  const auto make = [] { return unary<TestType>([](const auto& x) { return (x + 1) * 2; }); };
  std::atomic<bool> done = false;
  auto busy = std::async(std::launch::async, [&] {
    bool right = true;
    do {
      const rp::StreamGuard guard{rp::Stream<TestType>()};
      const auto large = rp::ones<float, TestType>({1 << 19});
      right = right && values(make()(large.slice(0, 2))) == Values{4, 4};
      rp::synchronize<TestType>();
      rp::empty_cache<TestType>();
    } while (!done);
    return right;
  });
  int right = 0;
  CHECK_NOTHROW([&] {
    for (int i = 0; i < 40; ++i) right += values(make()(floats<TestType>({1, 2}))) == Values{4, 6};
  }());
  done = true;
  CHECK(right == 40);
  CHECK(busy.get());
}

#if REPRISE_WITH_CUDA
namespace {

__global__ void add_one(float* out, const float* in) { out[threadIdx.x] = in[threadIdx.x] + 1; }

__global__ void add_one_after(float* out, const float* in) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  out[threadIdx.x] = in[threadIdx.x] + 1;
}

__global__ void note_cluster_size(float* out) {
  unsigned blocks = 0;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
#endif
  out[blockIdx.x] = static_cast<float>(blocks);
}

template <class... Parameters, class... Arguments>
void launch_with(const cudaLaunchAttribute& attribute, unsigned grid, unsigned block,
                 void (*kernel)(Parameters...), Arguments... arguments) {
  cudaLaunchAttribute copy = attribute;
  const cudaLaunchConfig_t config{grid, block, 0, native_stream(), &copy, 1};
  REQUIRE(cudaLaunchKernelEx(&config, kernel, arguments...) == cudaSuccess);
}

}  // namespace

TEST_CASE("a kernel on stream 0 is an error, not a graph that lacks it", "[capture]") {
  require_device();
  cudaStream_t stream = GENERATE(cudaStream_t{nullptr}, cudaStream_t{cudaStreamPerThread});
  const auto function = [&](const Floats<Gpu>& x) {
    auto out = rp::empty<float>({2});
    add_one<<<1, 2, 0, stream>>>(out.data(), x.data());
    return out;
  };
  CHECK_ERROR(unary<Gpu>(function), rp::CaptureError, "stream 0");
}

TEST_CASE("a capture that foreign code broke can be retried", "[capture]") {
  require_device();
  int runs = 0;
  const auto function = [&](const Floats<Gpu>& x) {
    if (++runs == 2) std::async(std::launch::async, cudaDeviceSynchronize).wait();
    return x + x;
  };
  CHECK_ERROR(unary<Gpu>(function), rp::CaptureError, "the capture was broken");
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(values(unary<Gpu>(function)(floats<Gpu>({1, 2}))) == Values{2, 4});
}

TEST_CASE("pitched copies and fills follow their tensors", "[capture]") {
  require_device();
  const auto columns = compiled_then_loaded(rp::compile(
      [](const Floats<Gpu>& x) {
        auto out = rp::ones<float>({2, 4});
        REQUIRE(cudaMemcpy2DAsync(out.data(), 16, x.data() + 1, 12, 8, 2, cudaMemcpyDeviceToDevice,
                                  native_stream()) == cudaSuccess);
        REQUIRE(cudaMemset2DAsync(out.data() + 3, 16, 0, 4, 2, native_stream()) == cudaSuccess);
        return out;
      },
      rp::InputInfo<float>{"x", {2, 3}}));
  const auto x = Floats<Gpu>::from_host({1, 2, 3, 4, 5, 6}, {2, 3});
  const auto first = columns(x);
  CHECK(values(columns(x * 2)) == Values{4, 6, 1, 0, 10, 12, 1, 0});
  CHECK(values(first) == Values{2, 3, 1, 0, 5, 6, 1, 0});
}

TEST_CASE("child graphs and empty nodes keep their order", "[capture]") {
  require_device();
  const auto function = [](const Floats<Gpu>& x) {
    const auto first = x * 10;
    auto out = rp::empty<float>({2});
    float* to = out.data();
    const float* from = first.data();
    if (!rp::detail::CudaBackend::is_capturing(native_stream())) {
      rp::launch(add_one, {1, 2}, out, first);
      return out * 2;
    }
    cudaGraph_t child = nullptr;
    cudaGraphNode_t kernel = nullptr;
    cudaGraphNode_t node = nullptr;
    std::array<void*, 2> arguments{&to, &from};
    const cudaKernelNodeParams params{
        reinterpret_cast<void*>(add_one), 1, 2, 0, arguments.data(), nullptr};
    REQUIRE(cudaGraphCreate(&child, 0) == cudaSuccess);
    REQUIRE(cudaGraphAddKernelNode(&kernel, child, nullptr, 0, &params) == cudaSuccess);
    REQUIRE(cudaGraphAddEmptyNode(&node, child, nullptr, 0) == cudaSuccess);
    const auto& cu = rp::detail::cuda::driver();
    REQUIRE(cu.cuGraphAddDependencies(child, &node, &kernel, nullptr, 1) ==
            CUDA_SUCCESS);  // backwards

    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    const CUgraphNode* last = nullptr;
    std::size_t count = 0;
    REQUIRE(cu.cuStreamGetCaptureInfo(native_stream(), &status, nullptr, &graph, &last, nullptr,
                                      &count) == CUDA_SUCCESS);
    REQUIRE(cudaGraphAddChildGraphNode(&node, graph, last, count, child) == cudaSuccess);
    REQUIRE(cu.cuStreamUpdateCaptureDependencies(native_stream(), &node, nullptr, 1,
                                                 CU_STREAM_SET_CAPTURE_DEPENDENCIES) ==
            CUDA_SUCCESS);
    REQUIRE(cudaGraphDestroy(child) == cudaSuccess);
    return out * 2;
  };
  const auto executable = compiled_then_loaded(unary<Gpu>(function));
  CHECK(executable.signature().inputs[0].copied_because.empty());
  CHECK(values(executable(floats<Gpu>({1, 2}))) == Values{22, 42});
}

TEST_CASE("memory that the graph allocates becomes scratch", "[capture]") {
  require_device();
  const auto executable = compiled_then_loaded(unary<Gpu>([](const Floats<Gpu>& x) {
    float* work = nullptr;
    auto out = rp::empty<float>({2});
    REQUIRE(cudaMallocAsync(&work, 8, native_stream()) == cudaSuccess);
    rp::launch(add_one, {1, 2}, work, x);
    rp::launch(add_one, {1, 2}, out, work);
    REQUIRE(cudaFreeAsync(work, native_stream()) == cudaSuccess);
    return out;
  }));
  CHECK(values(executable(floats<Gpu>({1, 2}))) == Values{3, 4});
}

TEST_CASE("launch attributes and edge data are kept", "[capture]") {
  require_saving<Gpu>();
  if (rp::get_device_capability() < rp::Capability{9, 0}) REPRISE_SKIP("needs sm_90");
  const auto executable = unary<Gpu>([](const Floats<Gpu>& x) {
    const auto sizes = rp::empty<float>({2});
    const auto a = rp::empty<float>({2});
    const auto b = rp::empty<float>({2});
    cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension, {}, {}};
    attribute.val.clusterDim = {2, 1, 1};
    launch_with(attribute, 2, 1, note_cluster_size, sizes.data());
    attribute = {cudaLaunchAttributeCooperative, {}, {}};
    attribute.val.cooperative = 1;
    launch_with(attribute, 1, 2, add_one, a.data(), x.data());
    rp::launch(add_one, {1, 2}, a, a);
    attribute = {cudaLaunchAttributeProgrammaticStreamSerialization, {}, {}};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    launch_with(attribute, 1, 2, add_one_after, b.data(), a.data());
    return b * sizes;
  });
  const auto loaded = reloaded(executable);
  const auto first = loaded(floats<Gpu>({0, 0}));
  CHECK(values(loaded(floats<Gpu>({1, 2}))) == Values{8, 10});
  CHECK(values(first) == Values{6, 6});

  const rp::detail::Graph graph = rp::detail::Inside::of(loaded).engine->plan(0).graph;
  const auto attributes = [&](std::size_t n) {
    return std::get<rp::detail::KernelOp>(graph.nodes.at(n).op).attributes;
  };
  CHECK(std::ranges::count(attributes(0), rp::detail::Attribute{"cluster", {2, 1, 1}}) == 1);
  CHECK(std::ranges::count(attributes(1), rp::detail::Attribute{"cooperative", {1}}) == 1);
  CHECK(std::ranges::count(attributes(2), "cooperative", &rp::detail::Attribute::name) == 0);
  CHECK(std::ranges::count(graph.edges, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
                           &rp::detail::Edge::type) == 1);
}
#endif
