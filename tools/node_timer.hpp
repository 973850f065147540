#pragma once

// Runs a call one node at a time, with an event after each.

#include <reprise/bench/seconds.hpp>
#include <reprise/detail/base/stream_gate.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/event.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "loaded.hpp"

namespace reprise::command {

/// Each node as a plan of its own.
inline std::vector<detail::Plan> split_nodes(const detail::Plan& whole) {
  std::vector<detail::Plan> plans(whole.graph.nodes.size());
  for (std::size_t i = 0; i < plans.size(); ++i) plans[i].graph.nodes = {whole.graph.nodes[i]};
  for (detail::Relocation relocation : whole.relocations) {
    const std::uint32_t node = std::exchange(relocation.node, 0);
    plans[node].relocations.push_back(relocation);
  }
  return plans;
}

/// A round runs every node once, in order, and then puts back the state and the inputs. So each
/// node sees just what it would in a first call, however many rounds there are.
template <DeviceTag Tag>
class NodeTimer {
  using B = detail::BackendOf<Tag>;
  using View = detail::View<B>;

 public:
  NodeTimer(const Loaded<Tag>& loaded, const detail::Plan& plan, std::uint64_t seed)
      : state_(*detail::Inside::of(stream_)),
        values_(loaded.executable().signature().inputs.size() + plan.outputs.size()),
        events_(lap + 1),
        backups_(state_.device(), 0.75) {
    const Signature& signature = loaded.executable().signature();
    const detail::Bindings<B>& bindings =
        detail::Inside::of(loaded.executable()).engine->bindings();
    stream_.synchronize();  // since backups are taken on a stream of their own
    const detail::SampleSetup<B> setup =
        detail::back_up_state(signature, bindings, checkpoint_, backups_.stream());
    // Nothing else uses a loaded file's memory, so even what is `shared` is put back whole.
    written_ = setup.restored;
    written_.insert(written_.end(), setup.shared.begin(), setup.shared.end());

    const std::size_t inputs = signature.inputs.size();
    const auto arguments = detail::to_arguments<Tag>(signature, loaded.tensors(), loaded.scalars());
    for (std::size_t i = 0; i < inputs; ++i) {
      const Parameter& input = signature.inputs[i];
      values_[i] = input.scalar ? detail::scalar_bits(signature, input, arguments[i].value)
                                : detail::address_of(arguments[i].view->data);
      if (input.in_place) checkpoint_.add(written_.emplace_back(*arguments[i].view));
    }
    for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
      values_[inputs + i] = allocate(plan.outputs[i], signature.outputs[i].dtype);
    }
    values_.set_rest(allocate({plan.arena_bytes}, DType::uint8), {seed, 0});

    std::vector<detail::Plan> plans = split_nodes(plan);
    plans.emplace_back().graph.nodes = {
        {detail::FillOp{4, 1}, detail::two_words(allocate({1}, DType::uint32), 0)}};
    nodes_.reserve(plans.size());
    for (detail::Plan& each : plans) nodes_.emplace_back(std::move(each), inputs, bindings);
    round(std::nullopt);  // builds the graphs, which may not be done behind a gate
  }

  /// Runs one round. Returns the seconds that each node took, followed by those of a trivial node.
  /// With a timeout the stream is gated, and nothing is returned if a gate timed out.
  std::optional<std::vector<double>> round(std::optional<bench::Seconds> gate_timeout) {
    std::vector<double> times;
    bool held = true;
    for (std::size_t first = 0; first < nodes_.size(); first += lap) {
      const std::size_t count = std::min(lap, nodes_.size() - first);
      std::optional<detail::StreamGate> gate;
      if (gate_timeout && held) gate.emplace(stream_, *gate_timeout);
      nodes_.back().launch(values_, state_);  // so that no node pays for waking the GPU
      events_[0].record(stream_);
      for (std::size_t i = 0; i < count; ++i) {
        nodes_[first + i].launch(values_, state_);
        events_[i + 1].record(stream_);
      }
      if (gate) held = gate->open();
      stream_.synchronize();
      for (std::size_t i = 0; i < count; ++i) {
        times.push_back(bench::Seconds(events_[i].elapsed_time(events_[i + 1])).count());
      }
    }
    for (const View& view : written_) checkpoint_.restore(view);
    if (!held) return std::nullopt;
    return times;
  }

 private:
  /// How many nodes are queued behind one gate. With their events, that is far fewer than CUDA's
  /// queue holds.
  static constexpr std::size_t lap = 64;

  detail::Address allocate(const Shape& shape, DType dtype) {
    return detail::address_of(memory_.emplace_back(View::allocate(shape, dtype, state_)).data);
  }

  Stream<Tag> stream_ = current_stream<Tag>();
  detail::StreamState<B>& state_;  // of the same stream
  detail::CallValues values_;
  std::vector<TimedEvent<Tag>> events_;
  std::vector<View> memory_;
  detail::Backups<B> backups_;
  detail::Checkpoint<B> checkpoint_{backups_};
  std::vector<View> written_;
  std::vector<detail::Instance<B>> nodes_;
};

}  // namespace reprise::command
