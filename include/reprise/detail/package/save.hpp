#pragma once

// From engines to a file.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/package/extract.hpp>
#include <reprise/detail/package/extract_bundle.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/proof/sample_values.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/save_options.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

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
  for (const LiveBuffer<B>& buffer : bindings.buffers) require_present(buffer);
}

/// Throws `CaptureError` for the first buffer that may hold anything of the caller's.
template <Backend B>
void refuse_undeclared(const std::vector<BufferView>& views, const Bindings<B>& bindings) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i].origin != Origin::undeclared) continue;
    const LiveBuffer<B>& buffer = bindings.buffers[i];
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

/// Whether a buffer holds just what it was loaded with, from a file that does not record origins.
template <Backend B>
bool is_as_loaded(const Extracted<B>& extracted, std::size_t buffer, StreamState<B>& stream) {
  const auto is_unchanged = [&](const LoadedPart& loaded) {
    std::uint32_t checksum = 0;
    for (const Range& piece : pieces_of(loaded.offsets)) {
      Bytes bytes(piece.bytes);
      extracted.read(buffer, piece.base, bytes, stream);
      if (!loaded.crc32c && bytes != Bytes(piece.bytes)) return false;
      checksum = crc32c(bytes, checksum);
    }
    return checksum == loaded.crc32c.value_or(checksum);
  };
  const auto& parts = extracted.bindings.buffers[buffer].as_loaded;
  return parts && std::ranges::all_of(*parts, is_unchanged);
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

/// Gives `function` the sample that a file is to hold, if any, and its outcomes. Returns whether
/// that has values of the caller's own.
template <Backend B>
bool record_sample(const Engine<B>& engine, const Bindings<B>& bindings, const SaveOptions& options,
                   SavedFunction& function) {
  if (!options.sample) function.sample.reset();
  if (!function.sample) return false;
  const bool given = replace_given_values(function, options.given_sample);
  function.outcomes = steady_outcomes(engine, *function.sample, bindings);
  return given;
}

template <Backend B>
void write_extracted(const Extracted<B>& extracted, const std::filesystem::path& path,
                     const SaveOptions& options, StreamState<B>& stream) {
  const auto read = [&](std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
    extracted.read(buffer, offset, out, stream);
  };
  write_file(path, extracted.package, read, {.safetensors = options.safetensors});
}

template <Backend B>
void save_engine(Engine<B>& engine, const std::filesystem::path& path, const SaveOptions& options) {
  Engine<B>::forbid_inside_compile();
  const Bindings<B>& bindings = engine.bindings();
  const typename B::OnDevice on(bindings.device);
  require_savable(bindings, options);
  const auto stream = StreamRegistry<B>::create(bindings.device, 0);
  engine.between_calls([&] {  // so that no call changes the state while it is being saved
    engine.order(*stream);
    B::synchronize(stream->handle());
    Extracted<B> extracted = extract(engine, B::Graphs::save_code(bindings.kernels), *stream);
    Package& package = extracted.package;
    SavedFunction& function = package.only_function();
    if (!options.undeclared_memory) {
      std::erase_if(package.context->undeclared_buffers,
                    [&](std::uint32_t i) { return is_as_loaded(extracted, i, *stream); });
      refuse_undeclared(views_of(package, function), extracted.bindings);
    }
    package.context->given_sample = record_sample(engine, extracted.bindings, options, function);
    if (!bindings.origins_known) package.context.reset();
    write_extracted(extracted, path, options, *stream);
  });
}

template <Backend B>
void save_engines(const Members<B>& members, const std::filesystem::path& path,
                  const SaveOptions& options) {
  Engine<B>::forbid_inside_compile();
  const int device = members.engines.front()->bindings().device;
  const typename B::OnDevice on(device);
  members.for_each([&](std::size_t i) {
    const Bindings<B>& bindings = members.engines[i]->bindings();
    require_savable(bindings, options);
    if (bindings.origins_known) return;
    throw CaptureError(
        "cannot save it in a bundle: it is from a file of release 0.1, which does not say where "
        "its data came from; compile it again");
  });
  const auto stream = StreamRegistry<B>::create(device, 0);
  Engine<B>::between_calls(members.engines, [&] {
    ExtractedBundle<B> bundle = extract_bundle(members, WithCode::yes, *stream, "save");
    members.for_each([&](std::size_t i) {
      SavedFunction& function = bundle.whole.package.functions[i];
      if (!options.undeclared_memory) refuse_undeclared(function.views, bundle.functions[i]);
      function.given_sample =
          record_sample(*members.engines[i], bundle.functions[i], options, function);
    });
    write_extracted(bundle.whole, path, options, *stream);
  });
}

}  // namespace reprise::inline REPRISE_ABI::detail
