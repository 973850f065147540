#pragma once

// From an engine to a file.

#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/package/snapshot.hpp>
#include <reprise/detail/proof/sample.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <utility>

namespace reprise::detail {

template <Backend B>
void refuse_textures() {
  if (!B::Graphs::has_textures()) return;
  throw CaptureError(
      "cannot save while a texture or surface object exists: its handle looks like any integer, "
      "and would be dead after loading; if the executable uses none, set "
      "SaveOptions::uses_no_textures");
}

template <Backend B>
void save_engine(Engine<B>& engine, const std::filesystem::path& path, bool with_sample,
                 const WriteOptions& options) {
  Scope<B>::forbid_waiting();
  const Bindings<B>& bindings = engine.bindings();
  if (!bindings.obstacles.empty()) {
    throw CaptureError(text("cannot save the executable, though it runs in this process: ",
                            join(bindings.obstacles, std::identity{})));
  }
  const typename B::OnDevice on(bindings.device);
  const auto stream = Streams<B>::create(bindings.device, 0);
  engine.between_calls([&] {  // so that all state is of one moment
    engine.order(*stream);
    B::synchronize(stream->handle());
    SavedCode saved = B::Graphs::save_code(bindings.kernels);
    Program program = engine.program();
    const Snapshot<B> snapshot(program, bindings, std::move(saved.variables), *stream);
    if (!with_sample) program.sample.reset();
    if (auto& sample = program.sample) {
      sample->outcomes =
          SampleRun<B>(engine, *sample, program.buffers, snapshot.memory(), *stream).outcomes();
    }
    const auto read = [&](std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
      snapshot.read(buffer, offset, out);
    };
    write_file(path, program, saved.code, read, options);
  });
}

}  // namespace reprise::detail
