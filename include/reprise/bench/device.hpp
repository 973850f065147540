#pragma once

/// \file
/// Timing on a device. It needs no nvcc, and a program that includes it reports its GPU.
///
///     using reprise::bench::Mode;
///
///     void copy(reprise::bench::State& state) {
///       const auto from = reprise::ones<float>({state.range(0)});
///       const auto to = reprise::empty<float>({state.range(0)});
///       reprise::bench::time_on(state, reprise::current_stream());
///       for (auto _ : state) {
///         reprise::copy(to, from);
///       }
///     }
///     REPRISE_BENCHMARK(copy)->arg(1 << 20)->modes({Mode::batch, Mode::cold, Mode::graph});

#include <reprise/bench.hpp>
#include <reprise/bench/detail/device_timer.hpp>
#include <reprise/bench/detail/gpu_context.hpp>
#include <reprise/bench/detail/stream_timer.hpp>
#include <reprise/stream.hpp>
#include <reprise/tags.hpp>

#include <memory>

namespace reprise::inline REPRISE_ABI::bench {

/// Makes the benchmark's time the device's time for what the loop queues on `stream`, in the
/// case's `Mode`, and reports the host's time beside it. Call it once, before the loop.
///
/// The stream is current during the loop. Work on another stream counts if, in the loop, that
/// stream first waits for this one, and this one then waits for it.
template <DeviceTag Tag>
void time_on(State& state, const Stream<Tag>& stream) {
  detail::set_timer(state, [stream](const detail::TimingRun& pass) {
    return std::make_unique<detail::StreamTimer<Tag>>(stream, pass);
  });
}

}  // namespace reprise::inline REPRISE_ABI::bench
