#include <reprise/bench.hpp>
#include <reprise/bench/detail/statistics.hpp>
#include <reprise/bench/detail/stopping.hpp>
#include <reprise/bench/run.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "support/catch.hpp"

namespace {

namespace bench = reprise::bench;
namespace detail = reprise::bench::detail;
using namespace std::chrono_literals;
using bench::State;
using std::chrono::nanoseconds;
using Names = std::vector<std::string>;
using Samples = std::vector<double>;

/// Time passes only when a test spends it.
struct FakeClock final : bench::detail::Clock {
  void compute(nanoseconds time) {
    now += time;
    used += time;
  }
  nanoseconds wall() const override { return now; }
  nanoseconds cpu() const override { return used; }

  nanoseconds now{};
  nanoseconds used{};
};

/// Like a GPU's stream: queueing is free, and the time passes in `synchronize`.
struct FakeQueue {
  void synchronize() { clock->now += std::exchange(pending, {}); }

  FakeClock* clock;
  nanoseconds pending{};
};

struct Harness {
  /// A benchmark whose every iteration takes `cost`.
  bench::Benchmark* add(const std::string& name, nanoseconds cost = 100us) {
    return registry.add(name, [this, cost](State& state) { loop(state, cost); });
  }

  void loop(State& state, nanoseconds cost) {
    for (auto _ : state) {
      clock.compute(cost);
    }
  }

  std::vector<bench::Result> run() const { return detail::measure_all(registry, options, clock); }

  /// The outcome of the first benchmark, after adding `function`.
  template <class Outcome = bench::Measurement>
  Outcome run_one(bench::Benchmark::Function function) {
    registry.add("subject", std::move(function));
    return as<Outcome>(run().at(0));
  }

  template <class Outcome = bench::Measurement>
  static Outcome as(const bench::Result& result) {
    REQUIRE(std::holds_alternative<Outcome>(result.outcome));
    return std::get<Outcome>(result.outcome);
  }

  FakeClock clock;
  bench::Registry registry;
  bench::RunOptions options;
};

double microseconds(bench::Seconds time) { return time.count() * 1e6; }

template <class First, class Second>
void registered(State& state) {
  for (auto _ : state) {
    auto sum = First{1} + Second{2};
    bench::do_not_optimize(sum);
  }
}
REPRISE_BENCHMARK(registered<int, long>);
REPRISE_BENCHMARK(registered<float, double>)->name("registered/renamed")->arg(3);

}  // namespace

TEST_CASE("A quantile interpolates between ranks, in any order of values", "[bench]") {
  const Samples values{40, 10, 30, 20};
  CHECK(detail::quantile(values, 0) == 10);
  CHECK(detail::median(values) == 25);
  CHECK(detail::quantile(values, 0.99) == Approx(39.7));
  CHECK(detail::quantile(values, 1) == 40);
  CHECK(detail::quantile(Samples{7}, 0.99) == 7);
}

TEST_CASE("Noise is relative to the median and ignores an outlier", "[bench]") {
  CHECK(detail::noise(Samples{98, 99, 100, 101, 102}) == Approx(0.02 / 1.349));
  CHECK(detail::noise(Samples{98, 99, 100, 101, 9000}) == Approx(0.02 / 1.349));
  CHECK(detail::noise(Samples{0, 0, 0}) == 0);
}

TEST_CASE("A ratio is the median of each round's, not the ratio of the medians", "[bench]") {
  CHECK(detail::paired_ratio(Samples{2, 20, 1}, Samples{1, 10, 100}) == 2.0);
  CHECK_FALSE(detail::paired_ratio(Samples{1, 2}, Samples{0, 0}));
}

TEST_CASE("The iteration count grows to its target, tenfold at most, never shrinking", "[bench]") {
  CHECK(detail::next_iteration_count(100, 1ms, 3ms) == 300);
  CHECK(detail::next_iteration_count(100, 1us, 3ms) == 1000);
  CHECK(detail::next_iteration_count(100, 1s, 3ms) == 100);
  CHECK(detail::next_iteration_count(detail::max_iterations, 0s, 3ms) == detail::max_iterations);
}

TEST_CASE("Sampling stops between its time limits once the median is certain", "[bench]") {
  bench::RunOptions options;
  options.min_time = 1s;
  options.max_time = 2s;
  const auto alternating = [](std::size_t pairs) {
    Samples values(pairs, 95);
    values.resize(2 * pairs, 105);
    return values;
  };
  CHECK_FALSE(detail::should_stop(Samples(10, 1), 999ms, options));
  CHECK_FALSE(detail::should_stop(Samples(9, 1), 1s, options));
  CHECK(detail::should_stop(Samples(10, 1), 1s, options));

  CHECK_FALSE(detail::should_stop(alternating(10), 1s, options));
  CHECK(detail::should_stop(alternating(200), 1s, options));
  CHECK(detail::should_stop(alternating(10), 2s, options));
  CHECK_FALSE(detail::should_stop(alternating(1), 2s, options));
}

TEST_CASE("The macro registers templates, by their spelling or a given name", "[bench]") {
  CHECK(bench::list(bench::Registry::global(), "^registered") ==
        Names{"registered<int, long>", "registered/renamed/3"});
}

TEST_CASE_METHOD(Harness, "Arguments and ranges each make a named case", "[bench]") {
  add("a")->arg(-1)->args({2, 3});
  add("b")->range(3, 100);
  add("c")->range(0, 4, 2);
  add("d")->range(8, 8);
  add("e")->range(std::int64_t{1} << 61, std::numeric_limits<std::int64_t>::max());
  CHECK(bench::list(registry) == Names{"a/-1", "a/2/3", "b/3", "b/8", "b/64", "b/100", "c/0", "c/1",
                                       "c/2", "c/4", "d/8", "e/2305843009213693952",
                                       "e/9223372036854775807"});
}

TEST_CASE_METHOD(Harness, "A mode ends a case's name, and that of its baseline", "[bench]") {
  using bench::Mode;
  add("ours")->arg(1)->modes({Mode::cold, Mode::graph})->baseline("raw");
  add("raw")->arg(1)->modes({Mode::batch, Mode::cold, Mode::graph});
  add("bare")->modes({Mode::batch});
  CHECK(bench::list(registry, "ours.*graph|bare") ==
        Names{"ours/1/graph", "raw/1/graph", "bare/batch"});
}

TEST_CASE_METHOD(Harness, "A filter brings in the baselines of what it selects", "[bench]") {
  add("ours")->arg(1)->arg(2)->baseline("raw");
  add("other");
  add("raw")->arg(1)->arg(2)->baseline("floor");
  add("floor")->arg(1)->arg(2);
  CHECK(bench::list(registry, "ours/2") == Names{"ours/2", "raw/2", "floor/2"});
  CHECK(bench::list(registry, "floor/1") == Names{"floor/1"});
  CHECK(bench::list(registry, "-/") == Names{"other"});
  CHECK(bench::list(registry, "all").size() == 7);
  CHECK_THROWS_AS(bench::list(registry, "("), reprise::ArgumentError);
}

TEST_CASE_METHOD(Harness, "A bad registration is refused by name before any runs", "[bench]") {
  add("good");
  options.filter = "good";
  std::string message;
  SECTION("a baseline that lacks the arguments") {
    add("ours")->arg(2)->baseline("good");
    message = "'ours/2' has an unknown baseline, 'good/2'";
  }
  SECTION("baselines in a circle") {
    add("a")->baseline("b");
    add("b")->baseline("a");
    message = "the baselines of 'a' lead back to it";
  }
  SECTION("one name twice") {
    add("good");
    message = "two benchmarks are named 'good'";
  }
  SECTION("a backward range") {
    add("a")->range(8, 1);
    message = "'a': range(8, 1, 8) needs";
  }
  SECTION("no iterations") {
    add("a")->iterations(0);
    message = "'a': iterations(0) needs";
  }
  CHECK_THROWS_WITH(run(), ContainsSubstring(message));
  CHECK(clock.now == 0s);
}

TEST_CASE_METHOD(Harness, "A steady benchmark takes half a second of short samples", "[bench]") {
  add("steady", 10us);
  const auto measured = as(run().at(0));
  CHECK(microseconds(measured.median) == Approx(10));
  CHECK(microseconds(measured.cpu) == Approx(10));
  CHECK(measured.noise == 0);
  CHECK(measured.settled);
  CHECK(measured.iterations == 300 * static_cast<std::int64_t>(measured.samples));
  CHECK(clock.now >= 450ms);
  CHECK(clock.now <= 500ms);
}

TEST_CASE_METHOD(Harness, "Neither set-up nor a cold start is in the times", "[bench]") {
  bool first = true;
  const auto measured = run_one([&](State& state) {
    clock.compute(std::exchange(first, false) ? 1s : 1ms);
    loop(state, clock.now < 1040ms ? 500us : 100us);
    clock.compute(1ms);
  });
  CHECK(microseconds(measured.p99) == Approx(100));
}

TEST_CASE_METHOD(Harness, "Rare slow samples show in p99 and not in the median", "[bench]") {
  int entries = 0;
  const auto measured =
      run_one([&](State& state) { loop(state, ++entries % 20 == 0 ? 300us : 100us); });
  CHECK(microseconds(measured.median) == Approx(100));
  CHECK(microseconds(measured.p99) == Approx(300));
}

TEST_CASE_METHOD(Harness, "A noisy benchmark ends at the time limit, unsettled", "[bench]") {
  options.max_time = 1s;
  int entries = 0;
  const auto measured = run_one([&](State& state) { loop(state, 100us * (1 + ++entries % 3)); });
  CHECK_FALSE(measured.settled);
  CHECK(measured.noise > 0.1);
  CHECK(clock.now >= 1s);
  CHECK(clock.now < 1100ms);
}

TEST_CASE_METHOD(Harness, "A fixed iteration count holds for every sample", "[bench]") {
  std::vector<int> counts;
  const auto count_iterations = [&](State& state) {
    counts.push_back(0);
    for (auto _ : state) {
      ++counts.back();
      clock.compute(100us);
    }
  };
  registry.add("fixed", count_iterations)->iterations(7);
  CHECK(as(run().at(0)).samples > 10);
  CHECK(counts == std::vector<int>(counts.size(), 7));
}

TEST_CASE_METHOD(Harness, "Work queued in the loop is counted, and earlier work is not",
                 "[bench]") {
  const auto measured = run_one([&](State& state) {
    FakeQueue queue{&clock, 5ms};
    state.synchronize_with(queue);
    for (auto _ : state) {
      queue.pending += 100us;
    }
  });
  CHECK(microseconds(measured.median) == Approx(100));
  CHECK(measured.cpu == 0s);
}

TEST_CASE_METHOD(Harness, "Every queue is waited for, a move-only temporary too", "[bench]") {
  struct Owner {
    void synchronize() const { queue->synchronize(); }
    std::unique_ptr<FakeQueue> queue;
  };
  const auto measured = run_one([&](State& state) {
    FakeQueue first{&clock};
    auto owned = std::make_unique<FakeQueue>(first);
    FakeQueue& second = *owned;
    state.synchronize_with(first);
    state.synchronize_with(Owner{std::move(owned)});
    for (auto _ : state) {
      first.pending += 100us;
      second.pending += 50us;
    }
  });
  CHECK(microseconds(measured.median) == Approx(150));
}

TEST_CASE_METHOD(Harness, "A pause is left out of the time but bounds the sample", "[bench]") {
  const auto measured = run_one([&](State& state) {
    FakeQueue queue{&clock};
    state.synchronize_with(queue);
    for (auto _ : state) {
      queue.pending += 10us;
      state.pause_timing();
      clock.compute(490us);
      queue.pending += 500us;
      state.resume_timing();
    }
  });
  CHECK(microseconds(measured.median) == Approx(10));
  CHECK(measured.cpu == 0s);
  CHECK(measured.iterations == 3 * static_cast<std::int64_t>(measured.samples));
}

TEST_CASE_METHOD(Harness, "Bytes and items become rates, and counters are kept", "[bench]") {
  const auto copy = [&](State& state) {
    loop(state, 100us);
    state.set_bytes_processed(state.iterations() * state.range(1));
    state.set_items_processed(state.iterations());
    state.counters["first"] = static_cast<double>(state.range(0));
  };
  registry.add("copy", copy)->args({5, 1000});
  const auto measured = as(run().at(0));
  CHECK(measured.bytes_per_second.value() == Approx(1e7));
  CHECK(measured.items_per_second.value() == Approx(1e4));
  CHECK(measured.counters == bench::Counters{{"first", 5}});
}

TEST_CASE_METHOD(Harness, "A skipped benchmark is entered once and runs no iteration", "[bench]") {
  int entries = 0;
  const auto skipped = run_one<bench::Skipped>([&](State& state) {
    ++entries;
    state.skip("no GPU");
    loop(state, 1ms);
  });
  CHECK(skipped.reason == "no GPU");
  CHECK(entries == 1);
  CHECK(clock.now == 0s);
}

TEST_CASE_METHOD(Harness, "A faulty benchmark fails with a reason, and the next runs", "[bench]") {
  struct LostDevice {
    static void synchronize() { throw std::runtime_error{"device lost"}; }
  };
  const auto in_loop = [](auto step) {
    return [step](State& state) {
      for (auto _ : state) {
        step(state);
      }
    };
  };
  const std::vector<std::pair<std::string, bench::Benchmark::Function>> faults{
      {"boom", in_loop([](State&) { throw std::runtime_error{"boom"}; })},
      {"not a std::exception", [](State&) { throw 1; }},
      {"never ran", [](State&) {}},
      {"left its loop early", [](State& state) { state.begin(); }},
      {"loop twice", in_loop([](State& state) { state.begin(); })},
      {"has 0 argument(s)", [](State& state) { bench::do_not_optimize(state.range(0)); }},
      {"call pause_timing()", [](State& state) { state.pause_timing(); }},
      {"call resume_timing()", in_loop([](State& state) { state.resume_timing(); })},
      {"before the loop", in_loop([](State& state) { state.synchronize_with(LostDevice{}); })},
      {"device lost", [this](State& state) {
         state.synchronize_with(LostDevice{});
         loop(state, 1ms);
       }}};
  for (const auto& [reason, function] : faults) {
    registry.add(reason, function);
  }
  add("sound");

  const auto results = run();
  REQUIRE(results.size() == faults.size() + 1);
  for (std::size_t i = 0; i < faults.size(); ++i) {
    CHECK_THAT(as<bench::Failed>(results[i]).reason, ContainsSubstring(faults[i].first));
  }
  CHECK(microseconds(as(results.back()).median) == Approx(100));
}

TEST_CASE_METHOD(Harness, "Benchmarks with one baseline take turns in rotating order", "[bench]") {
  std::string order;
  const auto logged = [&](const std::string& name) {
    return registry.add(name, [&, name](State& state) {
      order += name;
      loop(state, 3ms);
    });
  };
  logged("a");
  logged("b")->baseline("a");
  logged("c")->baseline("a");
  const auto results = run();

  const std::size_t rounds = as(results.at(0)).samples;
  CHECK(order.substr(order.size() - 3 * rounds, 12) == "abcbcacababc");
  CHECK(as(results.at(2)).samples == rounds);
  CHECK(3ms * rounds >= options.min_time);
}

TEST_CASE_METHOD(Harness, "A ratio holds while the machine slows down", "[bench]") {
  const auto slowing = [&](nanoseconds cost) {
    return
        [&, cost](State& state) { loop(state, cost * state.range(0) * (1 + clock.now / 200ms)); };
  };
  registry.add("ours", slowing(30us))->arg(1)->arg(5)->baseline("raw");
  registry.add("raw", slowing(20us))->arg(5)->arg(1);
  const auto results = run();

  REQUIRE(results.size() == 4);
  CHECK(results[0].baseline == "raw/1");
  CHECK(as(results[0]).noise > 0.1);
  CHECK(as(results[0]).ratio.value() == Approx(1.5));
  CHECK_FALSE(as(results[1]).ratio);
  CHECK(as(results[2]).ratio.value() == Approx(1.5));
}

TEST_CASE_METHOD(Harness, "A slow host does not change the device time", "[bench]") {
  /// Each lap takes 5 us for its events, and the work that was queued in it.
  struct Device final : detail::DeviceTimer {
    explicit Device(nanoseconds& work) : queued{&work} {}
    void start(detail::Stopwatch& host) override { host.start(); }
    void stop(detail::Stopwatch& host) override {
      host.stop();
      reading.time += 5us + std::exchange(*queued, {});
    }
    detail::DeviceReading finish() override { return reading; }

    nanoseconds* queued;
    detail::DeviceReading reading;
  };
  const nanoseconds launch = GENERATE(1us, 20us, 1000us);
  nanoseconds queued{};
  const auto measured = run_one([&](State& state) {
    detail::set_timer(state, [&](const auto&) { return std::make_unique<Device>(queued); });
    for (auto _ : state) {
      clock.compute(launch);
      queued += 10us;
    }
  });
  CHECK(microseconds(measured.median) == Approx(10).epsilon(0.02));
  CHECK(microseconds(measured.on_device.value().host) == Approx(microseconds(launch)));
}

TEST_CASE_METHOD(Harness, "A baseline that fails midway leaves a time and no ratio", "[bench]") {
  registry.add("raw", [&](State& state) {
    if (clock.now > 300ms) {
      throw std::runtime_error{"late"};
    }
    loop(state, 100us);
  });
  add("ours", 200us)->baseline("raw");
  const auto results = run();
  CHECK(as<bench::Failed>(results.at(0)).reason == "late");
  CHECK(microseconds(as(results.at(1)).median) == Approx(200));
  CHECK_FALSE(as(results.at(1)).ratio);
}
