#pragma once

// From a package to live executables.

#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/placement.hpp>
#include <reprise/detail/package/uploader.hpp>
#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/detail/runtime/guards.hpp>
#include <reprise/detail/runtime/patched_code.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// For each buffer, whether these functions have a view of it, or of one that leads to it.
inline std::vector<bool> buffers_used_by(const Package& package,
                                         std::span<const SavedFunction> functions) {
  // With all the functions, every byte of the file is read and so checked.
  std::vector<bool> used(package.buffers.size(), functions.size() == package.functions.size());
  std::vector<std::uint32_t> open;
  for (const SavedFunction& function : functions) {
    for (const BufferView& view : function.views) open.push_back(view.buffer);
  }
  while (!open.empty()) {
    const std::uint32_t next = open.back();
    open.pop_back();
    if (used[next]) continue;
    used[next] = true;
    for (const StoredPointer& pointer : package.buffers[next].pointers)
      open.push_back(pointer.buffer);
  }
  return used;
}

/// Uploads the buffers that lie in module variables if `variables` is set, and otherwise the rest.
/// Runs of zeros are written first, so that where scratch overlaps a weight, the weight's bytes
/// win.
template <Backend B>
void upload_contents(const FileReader& file, const std::vector<View<B>>& views, bool variables,
                     Uploader<B>& uploader, const std::function<void()>& meanwhile = {}) {
  std::vector<UploadPiece> pieces;
  std::vector<std::pair<std::size_t, const file_format::Chunk*>> sources;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (!views[i].storage || file.package().buffers[i].variable.has_value() != variables) continue;
    for (const file_format::Chunk& chunk : file.chunks(i)) {
      std::byte* const target = views[i].data + chunk.offset;
      if (chunk.crc32c) {
        pieces.push_back({target, chunk.bytes});
        sources.emplace_back(i, &chunk);
      } else {
        uploader.zero(target, chunk.bytes);
      }
    }
  }
  const auto read = [&](std::size_t piece, std::span<std::byte> out) {
    file.read(sources[piece].first, *sources[piece].second, out);
  };
  uploader.send(pieces, read, meanwhile);
}

/// For each kernel of a package, its trigger, if these functions always launch it early with one.
inline std::vector<std::optional<Trigger>> common_triggers(
    const Package& package, std::span<const SavedFunction> functions) {
  std::vector<std::optional<Trigger>> triggers(package.code.kernels.size());
  std::vector<bool> seen(triggers.size());
  for (const SavedFunction& function : functions) {
    const std::vector<std::uint32_t> kernels = kernels_of(package, function);
    for (std::size_t i = 0; i < function.variants->size(); ++i) {
      const bool early = !function.tunings.empty() && function.tunings[i].early_launch;
      for (const std::uint32_t own : kernels_in((*function.variants)[i].first.graph)) {
        const auto wanted =
            early ? std::optional(function.tunings[i].trigger_of(own)) : std::nullopt;
        std::optional<Trigger>& common = triggers[kernels[own]];
        common = !seen[kernels[own]] || common == wanted ? wanted : std::nullopt;
        seen[kernels[own]] = true;
      }
    }
  }
  return triggers;
}

inline std::vector<KernelHandle> handles_of(const LoadedCode& code,
                                            const std::vector<std::uint32_t>& kernels) {
  std::vector<KernelHandle> handles;
  handles.reserve(kernels.size());
  for (const std::uint32_t kernel : kernels) handles.push_back(code.kernels[kernel]);
  return handles;
}

/// Gives a function the kernels of `code` that it lists.
template <Backend B>
void bind_code(Bindings<B>& bindings, const LoadedCode& code,
               const std::vector<std::uint32_t>& kernels) {
  bindings.kernels = handles_of(code, kernels);
  bindings.hold(code.owner);
  if (bindings.origins_known) return;
  // Release 0.1 did not know which variables kernels write.
  for (const NamedVariable& variable : B::Graphs::variables_named_by(bindings.kernels).variables) {
    if (!variable.constant) bindings.take_turns(variable.range);
  }
}

/// `buffers` are where those of the package lie.
template <Backend B>
Bindings<B> bind_function(const Package& package, const SavedFunction& function,
                          const LoadedCode& code, const std::vector<View<B>>& buffers, int device) {
  Bindings<B> bindings{device};
  bindings.origins_known = package.context.has_value();
  bind_code(bindings, code, kernels_of(package, function));
  for (const BufferView& view : views_of(package, function)) {
    const Buffer& buffer = package.buffers[view.buffer];
    const View<B> place = view_in(buffers[view.buffer], view);
    bindings.buffers.push_back({view.name, view.role, place, buffer.address + view.offset,
                                buffer.variable ? buffer.variable->name : "",
                                pointer_offsets(package, view), view.origin,
                                withheld_in(place, view)});
  }
  return bindings;
}

/// Release 0.1 saved the caller's undeclared memory as state with no name. Calls may leave their
/// inputs there, so a later file may hold it unasked only while it is as this one has it.
template <Backend B>
void doubt_unnamed_state(const FileReader& file, Bindings<B>& bindings) {
  for (std::size_t i = 0; i < bindings.buffers.size(); ++i) {
    LiveBuffer<B>& buffer = bindings.buffers[i];
    if (buffer.role != Role::state || !buffer.name.empty() || !buffer.variable.empty()) continue;
    buffer.origin = Origin::undeclared;
    buffer.reached_by = "a graph from a file of release 0.1";
    auto parts = std::make_shared<std::vector<LoadedPart>>();
    for (const file_format::Chunk& chunk : file.chunks(i))
      parts->push_back({{chunk.offset, chunk.bytes}, chunk.crc32c});
    buffer.as_loaded = std::move(parts);
  }
}

/// What an engine is made of, besides its bindings.
struct EngineParts {
  Function function;
  Metadata metadata;
  std::optional<std::vector<Outcome>> saved_outcomes;
};

/// Engines that share an arena on each stream, and keep their order wherever they share state.
template <Backend B>
Engines<B> make_engines(std::vector<EngineParts> parts, std::vector<Bindings<B>> bindings) {
  if (bindings.size() > 1) add_guards<B>(bindings);
  std::uint64_t arena_bytes = 0;
  for (const EngineParts& each : parts)
    arena_bytes = std::max(arena_bytes, each.function.arena_bytes);
  const auto arenas = std::make_shared<Arenas<B>>(arena_bytes);
  Engines<B> engines;
  engines.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    engines.push_back(EngineList<B>::make(std::move(parts[i].function), std::move(bindings[i]),
                                          std::move(parts[i].metadata),
                                          std::move(parts[i].saved_outcomes), arenas));
  }
  return engines;
}

/// Loads some of the file's functions on the current device, with the contents of their buffers.
template <Backend B>
Engines<B> bind(const FileReader& file, std::span<const SavedFunction> functions, int device,
                bool early_launch = true) {
  const Package& package = file.package();
  const std::vector<bool> used = buffers_used_by(package, functions);
  std::vector<View<B>> buffers = allocate_buffers<B>(package.buffers, used, device);
  LoadedCode code;
  PatchedCode<B> patched;
  const auto load_code = [&] {
    const auto tuned = early_launch ? functions : functions.first(0);
    code = patched.load(package.code, common_triggers(package, tuned));
    for (const SavedFunction& saved : tuned)
      patched.add(saved, handles_of(code, kernels_of(package, saved)));
  };
  {
    Uploader<B> uploader(device);
    upload_contents(file, buffers, false, uploader, load_code);
    try {
      find_variables(package.buffers, used, code, device, buffers);
    } catch (const FormatError& error) {
      file.refuse(error.what());
    }
    upload_contents(file, buffers, true, uploader);
    write_pointers(package.buffers, used, buffers, uploader);
    uploader.finish();
  }
  // Otherwise the first stream to call would count as the writer, and others would wait for it.
  StreamState<B>& stream = *Context<B>::of(device).current_stream();
  for (const View<B>& buffer : buffers) {
    if (buffer.storage) buffer.storage->order(stream, Access::write);
  }

  std::vector<EngineParts> parts;
  std::vector<Bindings<B>> bindings;
  for (const SavedFunction& saved : functions) {
    bindings.push_back(bind_function(package, saved, code, buffers, device));
    if (!package.context && !package.bundle) doubt_unnamed_state(file, bindings.back());
    patched.give_to(bindings.back());
    parts.push_back({static_cast<const Function&>(saved), saved.metadata, saved.outcomes});
    if (has_given_sample(package, saved)) {
      parts.back().function.sample->given =
          numbers_by(saved.signature.inputs.size(), std::identity{});
    }
  }
  return make_engines(std::move(parts), std::move(bindings));
}

}  // namespace reprise::inline REPRISE_ABI::detail
