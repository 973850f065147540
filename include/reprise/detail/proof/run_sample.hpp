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
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/detail/runtime/instance.hpp>
#include <reprise/signature.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace reprise::detail {

/// Memory, with its name for messages.
template <Backend B>
struct Labelled {
  std::string label;
  View<B> view;
};

/// What stays the same from one run on a sample to the next.
template <Backend B>
struct SampleSetup {
  const Signature& signature;
  StreamState<B>& stream;
  const Checkpoint<B>& checkpoint;
  std::vector<View<B>> restored{};      ///< Put back from the checkpoint after each run.
  std::vector<Labelled<B>> observed{};  ///< State that is a part of each run's result.
};

/// Uploads `values` to `inputs`, and calls `work()`, which runs something to its end and returns
/// the outputs. Then it calls `observe(result)` with each output, in-place input and observed state
/// in turn, as a `Labelled`. State is put back however the run ends.
template <Backend B, class Work, class Observe>
void run_sample(const SampleSetup<B>& setup, std::span<const View<B>> inputs,
                std::span<const Bytes> values, Work work, Observe observe) {
  const Signature& signature = setup.signature;
  const auto run = [&] {
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].upload(values[i], setup.stream);
    const std::vector<View<B>> outputs = work();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const bool named = i < signature.outputs.size();  // a function may be unsteady
      observe(Labelled<B>{
          named ? text("the output '", signature.outputs[i].name, "'") : text("output ", i),
          outputs[i]});
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Parameter& input = signature.inputs[i];
      if (input.in_place) observe(Labelled<B>{text("the input '", input.name, "'"), inputs[i]});
    }
    for (const Labelled<B>& state : setup.observed) observe(state);
  };
  const auto restore = [&] {
    for (const View<B>& state : setup.restored) setup.checkpoint.restore(state);
  };
  on_failure(run, restore);
  restore();
}

/// The usual `work` for `run_sample`: launches a plan with its arena full of `filler`, and waits.
/// `arguments` are the inputs and then the outputs, which it returns.
template <Backend B>
std::vector<View<B>> replay(const SampleSetup<B>& setup, const Plan& plan,
                            const Bindings<B>& bindings, std::span<const View<B>> arguments,
                            std::span<const Bytes> values, Draw draw, std::byte filler = poison) {
  StreamState<B>& stream = setup.stream;
  CallValues slots(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    slots[i] = address_of(arguments[i].data);
    if (i >= values.size() || !setup.signature.inputs[i].scalar) continue;
    slots[i] = 0;
    std::memcpy(&slots[i], values[i].data(), values[i].size());
  }
  const View<B> arena =
      filled(View<B>::allocate({plan.arena_bytes}, DType::uint8, stream), filler, stream);
  slots.set_rest(address_of(arena.data), draw);
  Instance<B>(plan, values.size(), bindings).launch(slots, stream.handle());
  B::synchronize(stream.handle());
  const auto outputs = arguments.subspan(values.size());
  return {outputs.begin(), outputs.end()};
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

}  // namespace reprise::detail
