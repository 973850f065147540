#pragma once

// Runs a call one node at a time, with an event after each.

#include <reprise/bench/seconds.hpp>
#include <reprise/detail/base/stream_gate.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/event.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "loaded.hpp"

namespace reprise::command {

/// A round runs the nodes in order, with the host reading each flag, and then puts back the state
/// and the inputs. So each node sees just what it would in a first call, however many rounds there
/// are.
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

    detail::Plan plain = plan;
    plain.tuning.reset();
    graph_ = detail::Instance<B>(std::move(plain), inputs, bindings).graph_for(values_);
    graph_.nodes.push_back(
        {detail::FillOp{4, 1}, detail::two_words(allocate({1}, DType::uint32), 0)});
    nodes_.reserve(graph_.nodes.size());
    for (const detail::Node& node : graph_.nodes) {
      const detail::Graph alone{{detail::control_op(node) != nullptr ? detail::Node{} : node}, {}};
      // Graphs may not be built behind a gate.
      nodes_.emplace_back(detail::Plan{alone, {}, {}}, inputs, bindings).prepare(values_, state_);
    }
    round(std::nullopt);
  }

  /// How many times each node ran in the last round.
  [[nodiscard]] const std::vector<double>& runs() const noexcept { return runs_; }

  /// Runs one round. Returns the seconds that each node took in all, followed by those of a trivial
  /// node. With a timeout the stream is gated, and nothing is returned if a gate timed out.
  std::optional<std::vector<double>> round(std::optional<bench::Seconds> gate_timeout) {
    std::vector<double> times(nodes_.size());
    runs_.assign(nodes_.size(), 0);
    std::vector<std::uint32_t> waiting;
    bool held = true;
    const auto catch_up = [&] {
      held =
          time_lap(std::exchange(waiting, {}), held ? gate_timeout : std::nullopt, times) && held;
    };
    const auto holds = [&](std::uint32_t marker) {
      catch_up();
      std::byte flag{};
      B::download(&flag, detail::pointer_to(detail::read_at(graph_.nodes[marker].params, 0)), 1,
                  state_.handle());
      return flag != std::byte{0};
    };
    std::vector<std::uint32_t> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0U);
    detail::follow_bodies(graph_, detail::Bodies(graph_), order, holds, [&](std::uint32_t node) {
      if (waiting.size() == lap) catch_up();
      waiting.push_back(node);
      ++runs_[node];
    });
    catch_up();
    for (const View& view : written_) checkpoint_.restore(view);
    if (!held) return std::nullopt;
    return times;
  }

 private:
  /// How many nodes are queued behind one gate. With their events, that is far fewer than CUDA's
  /// queue holds.
  static constexpr std::size_t lap = 64;

  /// Adds the time of each of these nodes to `times`. Returns false if the gate timed out.
  bool time_lap(const std::vector<std::uint32_t>& numbers,
                std::optional<bench::Seconds> gate_timeout, std::vector<double>& times) {
    std::optional<detail::StreamGate> gate;
    if (gate_timeout) gate.emplace(stream_, *gate_timeout);
    nodes_.back().launch(values_, state_);  // so that no node pays for waking the GPU
    events_[0].record(stream_);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      nodes_[numbers[i]].launch(values_, state_);
      events_[i + 1].record(stream_);
    }
    const bool held = !gate || gate->open();
    stream_.synchronize();
    for (std::size_t i = 0; i < numbers.size(); ++i)
      times[numbers[i]] += bench::Seconds(events_[i].elapsed_time(events_[i + 1])).count();
    return held;
  }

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
  detail::Graph graph_;  // with its addresses, and the trivial node last
  std::vector<detail::Instance<B>> nodes_;
  std::vector<double> runs_;
};

}  // namespace reprise::command
