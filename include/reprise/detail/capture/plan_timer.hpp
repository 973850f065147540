#pragma once

#include <reprise/detail/base/stream_gate.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/device/callback.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/proof/run_sample.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Times plans on the device. State is put back after every launch, so each sees the same sample.
template <Backend B>
class PlanTimer {
 public:
  using Time = std::chrono::nanoseconds;

  PlanTimer(const TrialGround<B>& ground, const Trial<B>& trial, std::span<const Shape> outputs)
      : trial_(trial),
        stream_(ground.backups.stream()),
        arguments_(allocate_arguments(ground.signature, trial.sizes(), outputs, stream_)),
        start_(B::create_event(stream_.device(), EventFlags::timing)),
        end_(B::create_event(stream_.device(), EventFlags::timing)) {}

  /// The least time of some launches, since whatever else happens on the GPU can only add to it.
  Time time(const Plan& plan, const Bindings<B>& bindings, int launches) {
    const Replay<B> replay = replay_of(plan, bindings);
    Instance<B> instance = replay.instantiate();
    Time least = Time::max();
    for (int i = 0; i < launches; ++i) {
      trial_.run_by(replay, [&](const CallValues& values) {
        instance.prepare(values, stream_);
        // A recorder makes launches slow on the host, so the device waits until all is queued.
        const StreamGate gate(*this, std::chrono::milliseconds(50));
        B::record(start_.get(), stream_.handle());
        instance.launch(values, stream_);
        B::record(end_.get(), stream_.handle());
      });
      const std::chrono::duration<float, std::milli> time(
          B::elapsed_ms(start_.get(), end_.get()).value_or(0));
      least = std::min(least, std::chrono::duration_cast<Time>(time));
    }
    return least;
  }

  /// With loops or branches all count as equally long, since no body may be run against its flag.
  std::vector<Time> time_nodes(const Plan& plan, const Bindings<B>& bindings) {
    if (has_bodies(plan.graph))
      return std::vector<Time>(plan.graph.nodes.size(), std::chrono::microseconds(3));
    const Replay<B> replay = replay_of(plan, bindings);
    std::vector<Time> least(plan.graph.nodes.size(), Time::max());
    for (int i = 0; i < 2; ++i) {
      trial_.run_by(replay, [&](const CallValues& values) {
        Instance<B> instance = replay.instantiate();
        const std::vector<Time> times =
            B::Graphs::time_nodes(instance.graph_for(values), bindings.kernels, stream_.handle());
        std::ranges::transform(least, times, least.begin(), std::ranges::min);
      });
    }
    // The events add the same to each, which leaves about this for the quickest.
    const Time added = std::ranges::min(least) - std::chrono::nanoseconds(1500);
    for (Time& each : least) each -= added;
    return least;
  }

  /// For `StreamGate`.
  template <class Callback>
  void enqueue(Callback callback) const {
    enqueue_callback<B>(stream_.shared_from_this(), std::move(callback));
  }

 private:
  Replay<B> replay_of(const Plan& plan, const Bindings<B>& bindings) const {
    return {plan,
            bindings,
            arguments_,
            trial_.values(),
            Draw{},
            poison,
            View<B>::allocate({plan.arena_bytes}, DType::uint8, stream_)};
  }

  const Trial<B>& trial_;
  StreamState<B>& stream_;
  std::vector<View<B>> arguments_;
  UniqueEvent<B> start_, end_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
