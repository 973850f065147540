#pragma once

#include <reprise/detail/base/stream_gate.hpp>
#include <reprise/detail/capture/recorder_delay.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/device/callback.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/proof/run_sample.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <span>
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

  /// The time of each plan in a program with no recorder. The plans take turns, since the GPU's
  /// speed drifts by more than close rivals differ. Each gets the least of its launches, since
  /// whatever else happens on the GPU can only add to a time.
  std::vector<Time> time(std::span<const Plan> plans, const Bindings<B>& bindings, int launches) {
    const View<B> arena = arena_for(*std::ranges::max_element(plans, {}, &Plan::arena_bytes));
    std::vector<Instance<B>> instances;
    instances.reserve(plans.size());
    for (const Plan& plan : plans)
      instances.push_back(replay_of(plan, bindings, arena).instantiate());

    std::vector<Time> least(plans.size(), Time::max());
    for (int round = 0; round < launches; ++round) {
      for (std::size_t i = 0; i < plans.size(); ++i)
        least[i] = std::min(least[i], launch(replay_of(plans[i], bindings, arena), instances[i]));
    }
    for (std::size_t i = 0; i < plans.size(); ++i) {
      const Time delay = recorder_delay(plans[i].graph, plans[i].tuning.value_or(Tuning{}));
      least[i] = std::max(least[i] - delay, Time{1});
    }
    return least;
  }

  /// With loops or branches all count as equally long, since no body may be run against its flag.
  std::vector<Time> time_nodes(const Plan& plan, const Bindings<B>& bindings) {
    if (has_bodies(plan.graph))
      return std::vector<Time>(plan.graph.nodes.size(), std::chrono::microseconds(3));
    const Replay<B> replay = replay_of(plan, bindings, arena_for(plan));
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
  [[nodiscard]] View<B> arena_for(const Plan& plan) const {
    return View<B>::allocate({plan.arena_bytes}, DType::uint8, stream_);
  }

  Replay<B> replay_of(const Plan& plan, const Bindings<B>& bindings, View<B> arena) const {
    return {plan, bindings, arguments_, trial_.values(), Draw{}, poison, std::move(arena)};
  }

  Time launch(const Replay<B>& replay, Instance<B>& instance) {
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
    return std::chrono::duration_cast<Time>(time);
  }

  const Trial<B>& trial_;
  StreamState<B>& stream_;
  std::vector<View<B>> arguments_;
  UniqueEvent<B> start_, end_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
