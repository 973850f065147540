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

namespace reprise::inline REPRISE_ABI::detail {

/// What one run of an executable's sample gave.
template <Backend B>
struct SampleResult {
  std::vector<Outcome> outcomes;
  /// The memory of each outcome. While this lives, another run's arguments are elsewhere.
  std::vector<Labelled<B>> sources;
  std::vector<View<B>> arguments;
  std::optional<Instance<B>> instance;  ///< What ran it.
  View<B> arena;                        ///< The one that `instance` points to.

  /// Where this run first differs from `expected`, as text.
  [[nodiscard]] std::optional<std::string> difference_from(std::span<const Outcome> expected,
                                                           std::optional<double> tolerance) const {
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (expected[i].crc32c == outcomes[i].crc32c) continue;
      const std::string& label = sources[i].label;
      const View<B>& view = sources[i].view;
      if (!tolerance) return label + " differs";
      if (expected[i].contents.size() != view.bytes()) return label + " changes size";
      const auto found =
          first_difference(view.dtype, expected[i].contents, outcomes[i].contents, tolerance);
      if (found) return label + ' ' + *found;
    }
    return std::nullopt;
  }
};

template <Backend B>
void require_present(const LiveBuffer<B>& buffer) {
  if (!buffer.view.storage->is_gone()) return;
  throw CaptureError(
      text(buffer.label(),
           " has been freed, and the graph still points there; if it is a workspace that grows, "
           "size it first for the largest shape, and keep it for as long as the executable"));
}

/// Backs up all that a call may write, and returns the setup that puts it back.
template <Backend B>
SampleSetup<B> back_up_state(const Signature& signature, const Bindings<B>& bindings,
                             Checkpoint<B>& checkpoint, StreamState<B>& stream) {
  SampleSetup<B> setup{signature, stream, checkpoint};
  auto& allocator = Context<B>::of(bindings.device).allocator();
  for (const LiveBuffer<B>& buffer : bindings.buffers) {
    require_present(buffer);
    // Files of release 0.1 call every module variable a weight.
    if (buffer.role == Role::weight && buffer.variable.empty()) continue;
    // A loaded executable's scratch is nobody else's, and may be large.
    if (buffer.role == Role::scratch && allocator.is_mapped(buffer.range().base)) continue;
    checkpoint.add((buffer.shared ? setup.shared : setup.restored).emplace_back(buffer.view));
    if (has_outcome(buffer, !buffer.pointers.empty()))
      setup.observed.push_back({buffer.label(), buffer.view});
  }
  for (const auto& [storage, touch] : bindings.held) {
    if (!only_reads(touch.access))
      checkpoint.add(setup.restored.emplace_back(part(storage, touch.range)));
  }
  return setup;
}

/// Leaves memory as it was. `bindings` are the engine's, with any more buffers that `extract` has
/// found. The caller must be `between_calls`, or alone in knowing the engine. With no `arena`, the
/// run has a new one.
template <Backend B>
SampleResult<B> run_own_sample(const Engine<B>& engine, const Sample& sample,
                               const Bindings<B>& bindings, const View<B>& arena = {}) {
  const Signature& signature = engine.function().signature;
  const Plan plan = engine.plan(sample.shape);
  Backups<B> backups(bindings.device, 0.75);
  StreamState<B>& stream = backups.stream();

  SampleResult<B> result;
  result.arguments =
      allocate_arguments(signature, sizes_at(signature, sample.shape), plan.outputs, stream);
  std::vector<Bytes> values;
  for (std::size_t i = 0; i < sample.inputs.size(); ++i)
    values.push_back(repeated(sample.inputs[i], result.arguments[i].bytes()));

  Claims<B> claims(true);
  for (const LiveBuffer<B>& buffer : engine.bindings().buffers) {
    if (buffer.role != Role::weight && !buffer.shared) claims.add(buffer.view.storage, true);
  }
  engine.order(stream);
  Checkpoint<B> checkpoint(backups);
  const SampleSetup<B> setup = back_up_state(signature, bindings, checkpoint, stream);
  result.arena =
      arena.storage ? arena : View<B>::allocate({engine.arenas()->bytes()}, DType::uint8, stream);
  const Replay<B> replay{plan, bindings, result.arguments, values, {}, poison, result.arena};
  result.instance.emplace(plan, values.size(), engine.bindings());
  const auto work = [&] { return replay.run(signature, stream, *result.instance); };
  run_sample<B>(setup, replay, work, [&](const Labelled<B>& source) {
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

}  // namespace reprise::inline REPRISE_ABI::detail
