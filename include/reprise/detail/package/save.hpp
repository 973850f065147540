#pragma once

// From an engine to a file.

#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/package/extract.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/save_options.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>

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

template <Backend B>
void save_engine(Engine<B>& engine, const std::filesystem::path& path, const SaveOptions& options) {
  Scope<B>::forbid_waiting();
  const Bindings<B>& bindings = engine.bindings();
  require_savable(bindings, options);
  const typename B::OnDevice on(bindings.device);
  const auto stream = StreamRegistry<B>::create(bindings.device, 0);
  engine.between_calls([&] {  // so that no call changes the state while it is being saved
    engine.order(*stream);
    B::synchronize(stream->handle());
    Extracted<B> extracted = extract(engine, B::Graphs::save_code(bindings.kernels), *stream);
    SavedFunction& function = extracted.package.only_function();
    if (!options.sample) function.sample.reset();
    if (function.sample) function.outcomes = run_own_sample<B>(engine, extracted.memory).outcomes;

    const auto read = [&](std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
      extracted.read(buffer, offset, out, *stream);
    };
    write_file(path, extracted.package, read, {.safetensors = options.safetensors});
  });
}

}  // namespace reprise::detail
