#pragma once

#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/eager_scope.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/judge.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/proof/sample_values.hpp>
#include <reprise/detail/runtime/stepper.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What all the trials of one `compile` share.
template <Backend B>
struct TrialGround {
  const Request<B>& request;
  const Signature& signature;
  const Bindings<B>& bindings;
  FixedMemory<B>& fixed;
  Backups<B>& backups;
  typename StreamState<B>::Ptr function_stream;
};

/// Runs the function, or a plan of it, for real on one shape's sample.
template <Backend B>
class Trial {
 public:
  /// Trials with different seeds have different samples, unless the user gave one.
  Trial(const TrialGround<B>& ground, std::vector<std::int64_t> sizes, std::uint64_t seed,
        Spread spread = Spread::narrow)
      : ground_(ground),
        signature_(ground.signature),
        stream_(ground.backups.stream()),
        sizes_(std::move(sizes)),
        draw_{seed, 1} {
    for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
      const Parameter& input = signature_.inputs[i];
      const std::size_t bytes = View<B>::bytes_in(input_shape(input, sizes_), input.dtype);
      values_.push_back(make_sample(ground.request.inputs[i], bytes, {~seed, i}, spread));
    }
  }

  /// A trial of a function that has one shape, on these values.
  Trial(const TrialGround<B>& ground, std::vector<Bytes> values) : Trial(ground, {}, 0) {
    values_ = std::move(values);
  }

  [[nodiscard]] const std::vector<std::int64_t>& sizes() const noexcept { return sizes_; }
  [[nodiscard]] const std::vector<Bytes>& values() const noexcept { return values_; }

  /// Runs `work()`, which has no plan that could say which words of shared memory it writes.
  template <class Work>
  void run_unplanned(Work work) const {
    ground_.fixed.set_late(true);
    const auto restore = [&] {
      StreamRegistry<B>::synchronize_device(stream_.device());
      const SampleSetup<B> setup = ground_.fixed.custody().setup(signature_);
      for (const View<B>& view : setup.restored) setup.checkpoint.restore(view);
      for (const View<B>& view : setup.shared) setup.checkpoint.restore(view);
    };
    on_failure(work, restore);
    ground_.fixed.custody().settle();
    restore();
  }

  /// Returns how many of the generator's offsets the function took.
  std::uint64_t run_function() {
    run_function(allocate_arguments(signature_, sizes_, {}, stream_));
    return draws_;
  }

  /// `plan` does the same work. The results end with copies of `more`.
  Results<B> run_eagerly(const Plan& plan, std::span<const Labelled<B>> more = {}) {
    SampleSetup<B> setup = ground_.fixed.custody().setup(signature_);
    setup.observed.insert(setup.observed.end(), more.begin(), more.end());
    // Only a second run, to tell which words of shared memory are the function's, needs outputs.
    const auto outputs =
        std::span(plan.outputs).first(setup.shared.empty() ? 0 : plan.outputs.size());
    const Replay<B> replay{plan, ground_.bindings,
                           allocate_arguments(signature_, sizes_, outputs, stream_), values_,
                           draw_};
    eager_inputs_.assign(replay.arguments.begin(), replay.arguments.begin() + std::ssize(values_));
    Results<B> results;
    run_sample<B>(
        setup, replay, [&] { return run_function(eager_inputs_); },
        collecting(results, ground_.backups));
    return results;
  }

  /// Where the last eager run had its inputs, as a pointer that the host wrote down may still say.
  [[nodiscard]] const std::vector<View<B>>& eager_inputs() const noexcept { return eager_inputs_; }

  /// Runs a plan at fresh addresses, after poisoning `stale`, where a word that should have been
  /// relocated still points.
  Results<B> run(const Plan& plan, const Bindings<B>& bindings,
                 std::span<const View<B>> stale) const {
    for (const View<B>& memory : stale) filled(memory, poison, stream_);
    const Replay<B> replay{plan, bindings,
                           allocate_arguments(signature_, sizes_, plan.outputs, stream_), values_,
                           draw_};
    Results<B> results;
    run_sample<B>(
        ground_.fixed.custody().setup(signature_), replay,
        [&] { return replay.run(signature_, stream_); }, collecting(results, ground_.backups));
    return results;
  }

  /// Has `launch(values)` queue a replay's work, and then puts the state back.
  template <class Launch>
  void run_by(const Replay<B>& replay, Launch launch) const {
    run_sample<B>(
        ground_.fixed.custody().setup(signature_), replay,
        [&] { return replay.run_by(signature_, stream_, launch); },
        [](const Labelled<B>& /*result*/) {});
  }

  /// Runs a plan, and calls `visit(node)` for each node that it comes to.
  template <class Visit>
  void step_through(const Plan& plan, Visit visit) const {
    run_by({plan, ground_.bindings, allocate_arguments(signature_, sizes_, plan.outputs, stream_),
            values_, draw_},
           [&](const CallValues& slots) {
             Stepper<B>(plan, values_.size(), ground_.bindings, slots, stream_).run(visit);
           });
  }

  /// Runs a plan, and calls `work()` before the state is put back.
  template <class Work>
  void after_running(const Plan& plan, Work work) const {
    const SampleSetup<B> setup = ground_.fixed.custody().setup(signature_);
    const Replay<B> replay{plan, ground_.bindings,
                           allocate_arguments(signature_, sizes_, plan.outputs, stream_), values_,
                           draw_};
    const auto run = [&] {
      replay.run(signature_, stream_);
      work();
    };
    on_failure(run, [&] { undo_run(setup, replay); });
    undo_run(setup, replay);
    ground_.fixed.custody().settle();
  }

 private:
  std::vector<View<B>> run_function(const std::vector<View<B>>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].upload(values_[i], stream_);
    // The function may launch on any stream, so only the whole device brackets it.
    const auto wait = [&] { StreamRegistry<B>::synchronize_device(stream_.device()); };
    const auto call = [&] {
      const OnStream<B> on(ground_.function_stream);
      const EagerScope<B> scope(ground_.fixed, inputs, draw_);
      std::vector<View<B>> results = ground_.request.function(inputs);
      draws_ = scope.next_offset() - draw_.offset;
      return results;
    };
    wait();
    std::vector<View<B>> outputs = on_failure(call, wait);
    wait();
    ground_.fixed.custody().require_present();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Parameter& input = signature_.inputs[i];
      if (!input.scalar && contents_of(inputs[i], stream_) != values_[i]) require_in_place(input);
    }
    return outputs;
  }

  const TrialGround<B>& ground_;
  const Signature& signature_;
  StreamState<B>& stream_;
  std::vector<std::int64_t> sizes_;
  Draw draw_;
  std::uint64_t draws_ = 0;    // of the last eager run
  std::vector<Bytes> values_;  // of each input
  std::vector<View<B>> eager_inputs_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
