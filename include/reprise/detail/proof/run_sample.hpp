#pragma once

// One run on a sample, outside any lane. `compile`, `adopt`, `save` and `verify` all go through it.

#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/stand_ins.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Memory, with its name for messages.
template <Backend B>
struct Labelled {
  std::string label;
  View<B> view;
  bool may_hold_addresses = false;  ///< Kernels may leave pointers to a run's own tensors in it.
  bool shared = false;              ///< Other code may be writing to parts of it.
};

/// What to tell the user when shared memory is not as it should be.
inline constexpr const char* if_shared =
    "if other code is using the same allocation, borrow the function's part, and declare it";

/// What stays the same from one run on a sample to the next.
template <Backend B>
struct SampleSetup {
  const Signature& signature;
  StreamState<B>& stream;
  const Checkpoint<B>& checkpoint;
  std::vector<View<B>> restored{};      ///< Put back from the checkpoint after each run.
  std::vector<View<B>> shared{};        ///< Likewise, but only the words that the run wrote.
  std::vector<Labelled<B>> observed{};  ///< State that is a part of each run's result.
};

/// A plan, with all that one launch of it needs.
template <Backend B>
struct Replay {
  const Plan& plan;
  const Bindings<B>& bindings;
  std::vector<View<B>> arguments;  ///< The inputs, and then the outputs.
  std::span<const Bytes> values;   ///< Of each input.
  Draw draw{};
  std::byte filler = poison;  ///< What the arena holds at first.
  View<B> given_arena{};      ///< With none, each run allocates one.

  /// Uploads the inputs, has `launch(values)` queue the plan's work, and waits. Returns the
  /// outputs.
  template <std::invocable<const CallValues&> Launch>
  std::vector<View<B>> run_by(const Signature& signature, StreamState<B>& stream,
                              Launch launch) const {
    CallValues slots(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      slots[i] = address_of(arguments[i].data);
      if (i >= values.size()) continue;
      if (signature.inputs[i].scalar) {
        slots[i] = 0;
        std::memcpy(&slots[i], values[i].data(), values[i].size());
      } else {
        arguments[i].upload(values[i], stream);
      }
    }
    const View<B> arena = given_arena.storage
                              ? given_arena
                              : View<B>::allocate({plan.arena_bytes}, DType::uint8, stream);
    filled(arena, filler, stream);
    slots.set_rest(address_of(arena.data), draw);
    launch(slots);
    B::synchronize(stream.handle());
    return {arguments.begin() + std::ssize(values), arguments.end()};
  }

  std::vector<View<B>> run(const Signature& signature, StreamState<B>& stream,
                           Instance<B>& instance) const {
    return run_by(signature, stream,
                  [&](const CallValues& slots) { instance.launch(slots, stream); });
  }

  std::vector<View<B>> run(const Signature& signature, StreamState<B>& stream) const {
    Instance<B> instance = instantiate();
    return run(signature, stream, instance);
  }

  [[nodiscard]] Instance<B> instantiate() const { return {plan, values.size(), bindings}; }
};

/// Puts state back after a run that did the same as `same_work`.
template <Backend B>
void undo_run(const SampleSetup<B>& setup, const Replay<B>& same_work) {
  const Checkpoint<B>& checkpoint = setup.checkpoint;
  const auto restore = [&](const std::vector<View<B>>& views) {
    for (const View<B>& view : views) checkpoint.restore(view);
  };
  restore(setup.restored);
  if (std::ranges::none_of(setup.shared,
                           [&](const View<B>& view) { return checkpoint.has_changed(view); }))
    return;

  const auto undo_own_writes = [&] {
    const StandIns<B> copies(same_work.bindings, setup.shared, checkpoint, setup.stream);
    if (!copies.complete()) return restore(setup.shared);
    Replay<B> again{same_work.plan,   copies.bindings(), {},
                    same_work.values, same_work.draw,    same_work.filler};
    for (const View<B>& view : same_work.arguments) again.arguments.push_back(copies.twin_of(view));
    again.run(setup.signature, setup.stream);
    restore(setup.restored);
    for (const View<B>& view : setup.shared) copies.undo_writes(view);
  };
  on_failure(undo_own_writes, [&] { restore(setup.restored), restore(setup.shared); });
}

/// Calls `work()`, which runs `replay` or its eager form to the end, and returns the outputs. Then
/// it calls `observe(result)` with each output, in-place input and observed state in turn, as a
/// `Labelled`. State is put back however the run ends.
template <Backend B, class Work, class Observe>
void run_sample(const SampleSetup<B>& setup, const Replay<B>& replay, Work work, Observe observe) {
  const Signature& signature = setup.signature;
  const auto run = [&] {
    const std::vector<View<B>> outputs = work();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const bool named = i < signature.outputs.size();  // a function may be unsteady
      observe(Labelled<B>{
          named ? text("the output '", signature.outputs[i].name, "'") : text("output ", i),
          outputs[i]});
    }
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      const Parameter& input = signature.inputs[i];
      if (input.in_place)
        observe(Labelled<B>{text("the input '", input.name, "'"), replay.arguments[i]});
    }
    for (const Labelled<B>& state : setup.observed) observe(state);
  };
  on_failure(run, [&] { undo_run(setup, replay); });
  undo_run(setup, replay);
}

/// New inputs for dimensions of these sizes, and then poisoned outputs of these shapes.
template <Backend B>
std::vector<View<B>> allocate_arguments(const Signature& signature,
                                        std::span<const std::int64_t> sizes,
                                        std::span<const Shape> outputs, StreamState<B>& stream) {
  std::vector<View<B>> arguments;
  arguments.reserve(signature.inputs.size() + outputs.size());
  for (const Parameter& input : signature.inputs)
    arguments.push_back(View<B>::allocate(input_shape(input, sizes), input.dtype, stream));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    arguments.push_back(
        filled(View<B>::allocate(outputs[i], signature.outputs[i].dtype, stream), poison, stream));
  }
  return arguments;
}

}  // namespace reprise::inline REPRISE_ABI::detail
