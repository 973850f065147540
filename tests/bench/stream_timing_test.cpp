#include <reprise/bench/detail/cuda/nvml.hpp>
#include <reprise/bench/detail/gating.hpp>
#include <reprise/bench/device.hpp>
#include <reprise/bench/run.hpp>
#include <reprise/copy.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "support/devices.hpp"

namespace stream_timing {
namespace {

namespace bench = reprise::bench;
using namespace std::chrono_literals;
using bench::Mode;
using bench::State;
using bench::detail::TimingRun;
using rp::test::require_device;

/// Runs one benchmark on a stream of its own, for as few samples as the harness allows.
template <class Tag>
struct Rig {
  Rig() {
    options.warm_up_time = options.min_time = 0s;
    options.gate_timeout = 20s;
  }

  template <class Outcome = bench::Measurement>
  Outcome run(Mode mode, std::int64_t iterations, const bench::Benchmark::Function& loop) {
    bench::Registry registry;
    const auto function = [&](State& state) {
      ++entry;
      bench::time_on(state, stream);
      loop(state);
    };
    registry.add("subject", function)->modes({mode})->iterations(iterations);
    const bench::Outcome outcome = bench::run(registry, options).at(0).outcome;
    if (const auto* failed = std::get_if<bench::Failed>(&outcome)) UNSCOPED_INFO(failed->reason);
    REQUIRE(std::holds_alternative<Outcome>(outcome));
    return std::get<Outcome>(outcome);
  }

  void queue_work() {
    stream.enqueue([this] { ++ran; });
    ++queued;
  }

  [[nodiscard]] bool capturing() const {
    return rp::detail::BackendOf<Tag>::is_capturing(stream.native_handle());
  }

  rp::Stream<Tag> stream;
  bench::RunOptions options;
  int entry = -1;  ///< 0 is the rehearsal. Then the host's passes and the device's take turns.
  int queued = 0;
  std::atomic<int> ran = 0;
};

/// A real GPU may add one for throttling.
bool warns(const bench::Measurement& measured, const char* part) {
  return std::ranges::any_of(measured.warnings, [&](const std::string& text) {
    return text.find(part) != std::string::npos;
  });
}

}  // namespace

REPRISE_TEST_BOTH("The gate holds a lap's work back until all of it is queued", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  std::vector<int> pending;
  const auto measured = rig.run(Mode::batch, 3, [&](State& state) {
    for (auto _ : state) {
      CHECK(rp::current_stream<TestType>() == rig.stream);
      rig.queue_work();
      std::this_thread::sleep_for(1ms);
      if (rig.entry == 2) pending.push_back(rig.queued - rig.ran);
    }
    CHECK(rig.ran == rig.queued);
    CHECK(rp::current_stream<TestType>() != rig.stream);
  });
  CHECK(pending == std::vector{1, 2, 3});
  CHECK(measured.on_device.value().gated);
  CHECK(measured.on_device->host >= 1ms);
  CHECK_THAT(measured.on_device->device, ContainsSubstring(rig.stream.device().name()));
  CHECK_FALSE(warns(measured, "gate"));
}

REPRISE_TEST_BOTH("Device time covers the work of every lap, in each mode", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const auto measured =
      rig.run(GENERATE(Mode::batch, Mode::cold, Mode::graph), 2, [&](State& state) {
        for (auto _ : state) rig.stream.enqueue([] { std::this_thread::sleep_for(1ms); });
      });
  CHECK(measured.median >= 990us);
  CHECK(measured.on_device.value().host >= 990us);
}

REPRISE_TEST_BOTH("Device time covers a stream that forks from the timed one and joins it",
                  "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const rp::Stream<TestType> other;
  const auto measured =
      rig.run(GENERATE(Mode::batch, Mode::cold, Mode::graph), 2, [&](State& state) {
        for (auto _ : state) {
          other.wait_stream(rig.stream);
          other.enqueue([] { std::this_thread::sleep_for(1ms); });
          rig.stream.wait_stream(other);
          std::this_thread::sleep_for(2ms);  // long enough for work that is not held to end
        }
      });
  CHECK(measured.median >= 990us);
}

REPRISE_TEST_BOTH("A long loop is timed in laps, and loses no iteration", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  constexpr std::int64_t lap = bench::detail::Gating::longest_lap;
  std::vector<int> pending;
  rig.run(Mode::batch, lap + 2, [&](State& state) {
    int done = 0;
    for (auto _ : state) {
      if (++done < lap) continue;
      rig.queue_work();
      if (rig.entry == 2) pending.push_back(rig.queued - rig.ran);
    }
    CHECK(done == lap + 2);
  });
  CHECK(pending == std::vector{1, 1, 2});
}

REPRISE_TEST_BOTH("A loop that synchronises ends, and is reported as timed with no gate",
                  "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  rig.options.gate_timeout = 5ms;
  const auto measured = rig.run(GENERATE(Mode::batch, Mode::cold), 8, [&](State& state) {
    for (auto _ : state) {
      rig.queue_work();
      rig.stream.synchronize();
    }
  });
  CHECK_FALSE(measured.on_device.value().gated);
  CHECK(warns(measured, "timed with no gate"));
}

REPRISE_TEST_BOTH("A loop that fills the queue is gated in shorter laps", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  rig.options.gate_timeout = 200ms;
  const auto measured = rig.run(Mode::batch, 16, [&](State& state) {
    for (auto _ : state) {
      if (rig.queued - rig.ran == 5) rig.stream.synchronize();  // as CUDA does at about 1,000
      rig.queue_work();
    }
  });
  CHECK(measured.on_device.value().gated);
  CHECK(warns(measured, "iteration(s) at a time"));
}

TEST_CASE("A loop that fills CUDA's own queue ends", "[bench]") {
  require_device();
  Rig<rp::gpu<>> rig;
  rig.options.gate_timeout = 100ms;
  const auto from = rp::ones<float>({4});
  const auto to = rp::empty<float>({4});
  const auto measured = rig.run(Mode::batch, 64, [&](State& state) {
    for (auto _ : state) {
      for (int i = 0; i < 50; ++i) rp::copy(to, from);
    }
  });
  CHECK(measured.on_device.value().gated);
}

REPRISE_TEST_BOTH("Graph mode rehearses the loop, then replays each capture once", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const auto from = rp::ones<float, TestType>({2});
  const auto measured = rig.run(Mode::graph, 3, [&](State& state) {
    const int before = rig.ran;
    const auto to = rp::zeros<float, TestType>({2});
    for (auto _ : state) {
      CHECK(rig.capturing() == (rig.entry != 0));
      const auto between = rp::empty<float, TestType>({2});
      rp::copy(between, from);
      rp::copy(to, between);
      rig.queue_work();
    }
    CHECK(rig.ran - before == 3);
    CHECK(to.to_vector() == std::vector<float>{1, 1});
  });
  CHECK(measured.on_device.value().mode == Mode::graph);
  CHECK_FALSE(warns(measured, "empty"));
}

REPRISE_TEST_BOTH("Graph mode reports a loop that waits, and one that queues nothing", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const auto failed = rig.template run<bench::Failed>(Mode::graph, 1, [&](State& state) {
    for (auto _ : state) rig.stream.synchronize();
  });
  CHECK_THAT(failed.reason, ContainsSubstring("while it was being captured"));
  CHECK_FALSE(rig.capturing());

  const auto measured = rig.run(Mode::graph, 1, [](State& state) {
    for (auto _ : state) {
    }
  });
  CHECK(warns(measured, "the graph is empty"));
}

REPRISE_TEST_BOTH("Cold mode runs each iteration alone", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  rig.run(Mode::cold, 3, [&](State& state) {
    for (auto _ : state) {
      if (rig.entry != 0) CHECK(rig.ran == rig.queued);
      rig.queue_work();
    }
  });
}

REPRISE_TEST_BOTH("Each cold lap first writes over twice the L2 cache", "[bench]") {
  require_device<TestType>();
  using Flusher = bench::detail::CacheFlusher<TestType>;
  const rp::Stream<TestType> stream;
  const bench::detail::SystemClock clock;
  bench::detail::Stopwatch host{clock};
  bench::detail::StreamTimer<TestType> timer{
      stream, {GENERATE(TimingRun::Kind::host, TimingRun::Kind::gated), Mode::cold, 1, 20s}};
  const auto& buffer = timer.flusher().value().buffer();
  CHECK(std::cmp_greater_equal(buffer.size(), 2 * stream.device().properties().l2_cache_size));

  const auto zero = rp::zeros<std::uint8_t, TestType>({1});
  for (const std::int64_t at : {std::int64_t{0}, buffer.size() - 1}) {
    rp::copy(buffer.slice(at, at + 1), zero);
    timer.start(host);
    timer.stop(host);
    CHECK(std::byte{buffer.slice(at, at + 1).to_vector().at(0)} == Flusher::pattern);
  }
}

REPRISE_TEST_BOTH("A pause is neither gated nor captured", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const auto measured =
      rig.run(GENERATE(Mode::batch, Mode::cold, Mode::graph), 2, [&](State& state) {
        bool paused = false;
        for (auto _ : state) {
          if (std::exchange(paused, true)) state.resume_timing();
          rig.queue_work();
          state.pause_timing();
          CHECK(rig.stream.query());
        }
      });
  CHECK(measured.on_device.value().gated);
}

REPRISE_TEST_BOTH("A loop that is left early frees its stream before its variables go", "[bench]") {
  require_device<TestType>();
  Rig<TestType> rig;
  const Mode mode = GENERATE(Mode::batch, Mode::cold, Mode::graph);
  const int last_entry = GENERATE(1, 2);
  const bool throws = GENERATE(true, false);
  bool idle = true;
  struct Variable {
    ~Variable() { was_idle = was_idle && !watched.capturing() && watched.stream.query(); }
    const Rig<TestType>& watched;
    bool& was_idle;
  };
  const auto failed = rig.template run<bench::Failed>(mode, 2, [&](State& state) {
    const Variable variable{rig, idle};
    for (auto _ : state) {
      rig.queue_work();
      if (rig.entry == last_entry && throws) throw std::runtime_error{"boom"};
      if (rig.entry == last_entry) break;
    }
  });
  CHECK_THAT(failed.reason, ContainsSubstring(throws ? "boom" : "left its loop early"));
  CHECK(idle);
  CHECK(rp::current_stream<TestType>() != rig.stream);
}

TEST_CASE("A stream is named once before the loop, and by every case with a mode", "[bench]") {
  Rig<rp::cpu> rig;
  const auto twice = [&](State& state) { bench::time_on(state, rig.stream); };
  CHECK_THAT(rig.run<bench::Failed>(Mode::batch, 1, twice).reason, ContainsSubstring("once"));

  bench::Registry registry;
  const auto on_host = [](State& state) {
    for (auto _ : state) {
    }
  };
  registry.add("host", on_host)->modes({Mode::cold});
  CHECK_THAT(std::get<bench::Failed>(bench::run(registry).at(0).outcome).reason,
             ContainsSubstring("call time_on()"));
}

TEST_CASE("One timeout does not end gating, and two in a row do", "[bench]") {
  bench::detail::Gating gating{Mode::batch, 1s};
  bench::detail::DeviceReading held;
  bench::detail::DeviceReading timed_out;
  timed_out.timed_out = true;
  CHECK_FALSE(gating.accept(timed_out, 1));
  CHECK(gating.accept(held, 1));
  CHECK_FALSE(gating.accept(timed_out, 1));
  CHECK(gating.device_pass().kind == TimingRun::Kind::gated);
  CHECK_FALSE(gating.warning());

  CHECK_FALSE(gating.accept(timed_out, 1));
  CHECK(gating.accept(held, 1));
  CHECK(gating.device_pass().kind == TimingRun::Kind::ungated);
}

REPRISE_TEST_BOTH("The memory that a capture keeps is counted, and bounds its lap", "[bench]") {
  require_device<TestType>();
  const bench::detail::SystemClock clock;
  bench::detail::Stopwatch host{clock};
  bench::detail::Gating gating{Mode::graph, 20s};
  bench::detail::StreamTimer<TestType> timer{rp::Stream<TestType>{}, gating.device_pass()};
  timer.start(host);
  for (int i = 0; i < 2; ++i) static_cast<void>(rp::zeros<std::uint8_t, TestType>({16 << 20}));
  timer.stop(host);
  CHECK(gating.accept(timer.finish(), 1));
  // Memory that an earlier test's graph kept may be freed meanwhile, and hide a little.
  CHECK(gating.device_pass().lap >= 32);
  CHECK(gating.device_pass().lap < 64);
}

TEST_CASE("Only power and heat count as throttling, and a missing NVML is silent", "[bench]") {
  using rp::detail::cuda::Nvml;
  CHECK(Nvml::describe(0x03).empty());  // idle, and clocks set by the user
  CHECK(Nvml::describe(0x25) == "power cap, heat");
  CHECK(Nvml{"libreprise-missing.so"}.throttling("0000:00:00.0").empty());
  CHECK(Nvml{"libm.so.6"}.throttling("0000:00:00.0").empty());
}

}  // namespace stream_timing
