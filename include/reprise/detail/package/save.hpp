#pragma once

// From an engine to a file.

#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/package/extract.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/proof/sample_values.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/save_options.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

template <Backend B>
void require_savable(const Bindings<B>& bindings, const SaveOptions& options) {
  if (!options.uses_no_textures && B::Graphs::has_textures()) {
    throw CaptureError(
        "cannot save while a texture or surface object exists: its handle looks like any integer, "
        "and would be dead after loading; if the executable uses none, set "
        "SaveOptions::uses_no_textures");
  }
  if (!bindings.unsavable_because.empty()) {
    throw CaptureError(text("cannot save the executable, though it runs in this process: ",
                            join(bindings.unsavable_because, std::identity{})));
  }
}

/// Throws `CaptureError` for the first buffer that may hold anything of the caller's.
template <Backend B>
void refuse_undeclared(const Extracted<B>& extracted) {
  for (const std::uint32_t number : extracted.package.context->undeclared_buffers) {
    const LiveBuffer<B>& buffer = extracted.bindings.buffers[number];
    const std::string what = buffer.variable.empty()
                                 ? text("an allocation of ", counted(buffer.view.bytes(), "byte"))
                                 : buffer.label();
    throw CaptureError(
        text("cannot save: ", buffer.reached_by.empty() ? "the graph" : buffer.reached_by,
             " leads to ", what,
             " that is not declared, and may hold unrelated data; borrow the parts that are in "
             "use, and declare them as weights, state or scratch, or set "
             "SaveOptions::undeclared_memory to save all of it"));
  }
}

/// Puts generated values in place of the caller's own, unless `keep` is set. Returns whether any of
/// theirs are left.
inline bool replace_given_values(Function& function, bool keep) {
  Sample& sample = *function.sample;
  const std::vector<std::size_t> given = std::exchange(sample.given, {});
  if (keep) return !given.empty();
  for (const std::size_t i : given) {
    const Parameter& input = function.signature.inputs[i];
    if (!is_floating(input.dtype) && sample.inputs[i] != Bytes(sample.inputs[i].size())) {
      throw CaptureError(text(
          "cannot save without a choice: the sample of '", input.name,
          "' holds your own integers, and others may not be valid; set SaveOptions::given_sample "
          "to save your sample, or turn SaveOptions::sample off to save none"));
    }
    sample.inputs[i] = generated_pattern(function.signature, sample.shape, i);
  }
  return false;
}

/// Runs the sample twice, since a file whose result varies would fail every `load`.
template <Backend B>
std::vector<Outcome> steady_outcomes(const Engine<B>& engine, const Sample& sample,
                                     const Bindings<B>& bindings) {
  SampleResult<B> first = run_own_sample(engine, sample, bindings);
  const auto found =
      run_own_sample(engine, sample, bindings).difference_from(first.outcomes, sample.tolerance);
  if (!found) return std::move(first.outcomes);
  throw CaptureError(
      text("cannot save: ", *found,
           " between two runs of the sample; compile with a tolerance if the cause is rounding, or "
           "set SaveOptions::given_sample if generated values are not valid"));
}

template <Backend B>
void save_engine(Engine<B>& engine, const std::filesystem::path& path, const SaveOptions& options) {
  Engine<B>::forbid_inside_compile();
  const Bindings<B>& bindings = engine.bindings();
  require_savable(bindings, options);
  const typename B::OnDevice on(bindings.device);
  for (const LiveBuffer<B>& buffer : bindings.buffers) require_present(buffer);
  const auto stream = StreamRegistry<B>::create(bindings.device, 0);
  engine.between_calls([&] {  // so that no call changes the state while it is being saved
    engine.order(*stream);
    B::synchronize(stream->handle());
    Extracted<B> extracted = extract(engine, B::Graphs::save_code(bindings.kernels), *stream);
    if (!options.undeclared_memory) refuse_undeclared(extracted);
    SavedFunction& function = extracted.package.only_function();
    if (!options.sample) function.sample.reset();
    if (function.sample) {
      extracted.package.context->given_sample =
          replace_given_values(function, options.given_sample);
      function.outcomes = steady_outcomes(engine, *function.sample, extracted.bindings);
    }

    if (!bindings.origins_known) extracted.package.context.reset();
    const auto read = [&](std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
      extracted.read(buffer, offset, out, *stream);
    };
    write_file(path, extracted.package, read, {.safetensors = options.safetensors});
  });
}

}  // namespace reprise::detail
