#pragma once

// Running an executable's own sample: to record its outcomes for a file, and to check them.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/proof/backups.hpp>
#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/difference.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/proof/sample_values.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// What one run of an executable's sample gave.
template <Backend B>
struct SampleResult {
  std::vector<Outcome> outcomes;
  /// The memory of each outcome. While this lives, another run's arguments are elsewhere.
  std::vector<Labelled<B>> sources;
  std::vector<View<B>> arguments;

  /// Where this run first differs from `expected`, as text.
  [[nodiscard]] std::optional<std::string> difference_from(std::span<const Outcome> expected,
                                                           std::optional<double> tolerance) const {
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (expected[i].crc32c == outcomes[i].crc32c) continue;
      const auto& [label, view] = sources[i];
      if (!tolerance) return label + " differs";
      if (expected[i].contents.size() != view.bytes()) return label + " changes size";
      const auto found =
          first_difference(view.dtype, expected[i].contents, outcomes[i].contents, tolerance);
      if (found) return label + ' ' + *found;
    }
    return std::nullopt;
  }
};

/// Backs up all that a call may write, and returns it. A kernel can write a variable by its name.
template <Backend B>
std::vector<View<B>> back_up_state(std::span<const LiveBuffer<B>> buffers,
                                   Checkpoint<B>& checkpoint) {
  std::vector<View<B>> state;
  for (const LiveBuffer<B>& buffer : buffers) {
    if (buffer.role == Role::state || !buffer.variable.empty())
      checkpoint.add(state.emplace_back(buffer.view));
  }
  return state;
}

/// Leaves state as it was. `buffers` are the engine's, and any more that `extract` has found. No
/// call may be queued meanwhile.
template <Backend B>
SampleResult<B> run_own_sample(const Engine<B>& engine, std::span<const LiveBuffer<B>> buffers) {
  const Signature& signature = engine.function().signature;
  const Sample& sample = *engine.function().sample;
  const Plan plan = engine.plan(sample.shape);
  Backups<B> backups(engine.bindings().device, 0.75);
  StreamState<B>& stream = backups.stream();

  SampleResult<B> result;
  result.arguments =
      allocate_arguments(signature, sizes_at(signature, sample.shape), plan.outputs, stream);
  const auto inputs = std::span(std::as_const(result.arguments)).first(signature.inputs.size());
  std::vector<Bytes> values;
  for (const View<B>& input : inputs)
    values.push_back(repeated(sample.inputs[values.size()], input.bytes()));

  engine.order(stream);
  Checkpoint<B> checkpoint(backups);
  SampleSetup<B> setup{signature, stream, checkpoint, back_up_state(buffers, checkpoint)};
  for (const LiveBuffer<B>& buffer : buffers) {
    if (has_outcome(buffer)) setup.observed.push_back({buffer.label(), buffer.view});
  }
  const auto work = [&] {
    return replay<B>(setup, plan, engine.bindings(), result.arguments, values, Draw{});
  };
  run_sample<B>(setup, inputs, values, work, [&](const Labelled<B>& source) {
    result.sources.push_back(source);
    Outcome& outcome = result.outcomes.emplace_back();
    for (const Range& piece : pieces_of({0, source.view.bytes()})) {
      const Bytes bytes = contents_of(part(source.view, piece), stream);
      outcome.crc32c = crc32c(bytes, outcome.crc32c);
      if (sample.tolerance)
        outcome.contents.insert(outcome.contents.end(), bytes.begin(), bytes.end());
    }
  });
  return result;
}

}  // namespace reprise::detail
