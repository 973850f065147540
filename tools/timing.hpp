#pragma once

// What `bench` measures: whole calls through the harness, or their nodes.

#include <reprise/bench/detail/gating.hpp>
#include <reprise/bench/detail/stopping.hpp>
#include <reprise/bench/device.hpp>

#include <chrono>
#include <memory>
#include <optional>

#include "loaded.hpp"
#include "node_results.hpp"
#include "node_timer.hpp"
#include "progress.hpp"

namespace reprise::command {

template <DeviceTag Tag>
bench::Benchmark::Function timed_call(const std::shared_ptr<Loaded<Tag>>& loaded, bool draws) {
  return [loaded, draws](bench::State& state) {
    if (draws && state.mode() == bench::Mode::graph) {
      return state.skip("the file draws random numbers, which a replay would repeat");
    }
    bench::time_on(state, current_stream<Tag>());
    for (auto _ : state) loaded->call();
  };
}

/// Warms up, gates and stops as the harness does. Each round over all the nodes is one sample.
template <DeviceTag Tag>
NodeTimes sample_nodes(NodeTimer<Tag>& timer, const bench::RunOptions& options) {
  using Clock = std::chrono::steady_clock;
  for (const auto start = Clock::now();
       Clock::now() - start < options.warm_up_time && !options.dry_run;) {
    timer.round(std::nullopt);
  }
  bench::detail::Gating gating(bench::Mode::cold, options.gate_timeout);  // a round at a time
  ProgressBar bar;
  NodeTimes times;
  const auto start = Clock::now();
  bench::Seconds next_look{};
  while (true) {
    const bool gated = gating.device_pass().kind == bench::detail::TimingRun::Kind::gated;
    const auto round = timer.round(gated ? std::optional(options.gate_timeout) : std::nullopt);
    bench::detail::DeviceReading reading;
    reading.timed_out = !round;
    if (gating.accept(reading, 1)) times.add(*round);

    if (options.dry_run || options.iterations) {
      if (std::ssize(times.total) == (options.dry_run ? 1 : options.iterations)) break;
      continue;
    }
    // The stopping rule sorts all the rounds, and there can be very many. So check it only each
    // time the elapsed time has grown by 5%.
    const bench::Seconds elapsed = Clock::now() - start;
    if (elapsed < next_look) continue;
    next_look = elapsed * 1.05;
    if (bench::detail::should_stop(times.total, elapsed, options)) break;
    bar.show(elapsed / bench::detail::max_time(options));
  }
  times.runs = timer.runs();
  times.warning = gating.warning();
  return times;
}

}  // namespace reprise::command
