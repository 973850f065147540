#pragma once

// From a package to a live executable.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/uploader.hpp>
#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Linux overcommits memory, so check the total first: otherwise the OOM killer ends the process.
template <Backend B>
void require_room(const std::vector<Range>& ranges, int device) {
  constexpr std::uint64_t worth_asking = std::uint64_t{1} << 30;
  std::uint64_t bytes = 0;
  for (const Range& range : ranges) bytes += range.bytes;
  if (bytes < worth_asking) return;
  const std::uint64_t total = B::properties(device).total_memory;
  if (bytes <= total) return;
  throw OutOfMemory(text("the file's buffers take ", bytes, " bytes, and ", B::name, ':', device,
                         " has ", total, " in all; load it on a larger device"));
}

/// Allocates each buffer that is not in a module variable. Buffers keep the distances that they had
/// when saved, since a kernel may have been given one as a stride.
template <Backend B>
std::vector<View<B>> allocate_buffers(const std::vector<Buffer>& buffers, int device) {
  auto& allocator = Context<B>::of(device).allocator();
  std::vector<Range> clusters;
  clusters.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    if (!buffer.variable) clusters.push_back({buffer.address, buffer.bytes()});
  }
  clusters = merged(std::move(clusters), B::page_bytes);
  require_room<B>(clusters, device);
  // CUDA's regions of addresses lie terabytes apart, which is too much to reserve.
  constexpr std::uint64_t farthest = std::uint64_t{1} << 38;
  const std::vector<Range> groups = merged(clusters, farthest);
  std::vector<std::shared_ptr<std::byte>> memory;
  memory.reserve(groups.size());
  for (const Range& group : groups) {
    const auto from = [&](Address at) {
      return std::ranges::lower_bound(clusters, at, {}, &Range::base);
    };
    memory.push_back(
        allocator.allocate_like(std::span<const Range>(from(group.base), from(group.end()))));
  }

  std::vector<View<B>> views(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (buffer.variable) continue;
    Range range{0, buffer.bytes()};
    std::shared_ptr<std::byte> owner;
    if (range.bytes != 0) {
      const auto group = std::ranges::upper_bound(groups, buffer.address, {}, &Range::base) - 1;
      owner = memory[static_cast<std::size_t>(group - groups.begin())];
      range.base = address_of(owner.get()) + (buffer.address - group->base);
    }
    views[i] =
        View<B>::over(allocator.wrap(range, MemoryKind::device, owner), buffer.shape, buffer.dtype);
  }
  return views;
}

/// Finds the buffers that lie in the variables of loaded modules.
template <Backend B>
void find_variables(const FileReader& file, const LoadedCode& code, int device,
                    std::vector<View<B>>& views) {
  auto& allocator = Context<B>::of(device).allocator();
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Buffer& buffer = file.package().buffers[i];
    if (!buffer.variable) continue;
    const VariablePlace& place = *buffer.variable;
    const Range whole = B::Graphs::find_variable(code.modules.at(place.module), place.name);
    if (whole.bytes == 0 || whole.bytes < place.offset + buffer.bytes()) {
      file.refuse(text("it is damaged: module ", place.module, " has no variable '", place.name,
                       "' of ", counted(place.offset + buffer.bytes(), "byte"),
                       " or more; save it again"));
    }
    const Range range{whole.base + place.offset, buffer.bytes()};
    views[i] = View<B>::over(allocator.wrap(range, MemoryKind::device, code.owner), buffer.shape,
                             buffer.dtype);
  }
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
    if (file.package().buffers[i].variable.has_value() != variables) continue;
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

/// Writes the stored pointers. Call it after uploading all the buffers, since they may overlap.
template <Backend B>
void write_pointers(const std::vector<Buffer>& buffers, const std::vector<View<B>>& views,
                    Uploader<B>& uploader) {
  std::vector<Address> run;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const std::vector<StoredPointer>& pointers = buffers[i].pointers;
    for (std::size_t k = 0; k < pointers.size(); ++k) {
      const StoredPointer& pointer = pointers[k];
      run.push_back(address_of(views[pointer.buffer].data) + static_cast<Address>(pointer.addend));
      const std::uint64_t end = pointer.offset + sizeof(Address);
      if (k + 1 < pointers.size() && pointers[k + 1].offset == end) continue;
      const auto words = std::as_bytes(std::span(run));
      uploader.copy(views[i].data + (end - words.size()), words);
      run.clear();
    }
  }
}

/// Loads the file's package on the current device, with the contents of its buffers.
template <Backend B>
std::shared_ptr<Engine<B>> bind(const FileReader& file, int device) {
  const Package& package = file.package();
  std::vector<View<B>> views = allocate_buffers<B>(package.buffers, device);
  LoadedCode code;
  {
    Uploader<B> uploader(device);
    upload_contents(file, views, false, uploader,
                    [&] { code = B::Graphs::load_code(package.code); });
    find_variables(file, code, device, views);
    upload_contents(file, views, true, uploader);
    write_pointers(package.buffers, views, uploader);
    uploader.finish();
  }

  Bindings<B> bindings{device, std::move(code.kernels)};
  bindings.hold(std::move(code.owner));
  bindings.buffers.reserve(views.size());
  StreamState<B>& stream = *Context<B>::of(device).current_stream();
  for (std::size_t i = 0; i < views.size(); ++i) {
    // Otherwise the first stream to call would count as the writer, and others would wait for it.
    views[i].storage->order(stream, Access::write);
    const Buffer& buffer = package.buffers[i];
    LiveBuffer<B>& live = bindings.buffers.emplace_back(
        LiveBuffer<B>{buffer.name, buffer.role, std::move(views[i]), buffer.address,
                      buffer.variable ? buffer.variable->name : ""});
    for (const StoredPointer& pointer : buffer.pointers) live.pointers.push_back(pointer.offset);
  }
  const SavedFunction& saved = package.only_function();
  Function function = static_cast<const Function&>(saved);
  if (package.context) {
    for (const std::uint32_t i : package.context->library_buffers)
      bindings.buffers[i].origin = Origin::library;
    for (const std::uint32_t i : package.context->undeclared_buffers)
      bindings.buffers[i].origin = Origin::undeclared;
    if (package.context->given_sample)
      function.sample->given = numbers_by(function.signature.inputs.size(), std::identity{});
  } else {
    bindings.origins_known = false;
    // Release 0.1 did not know which variables kernels write.
    for (const NamedVariable& variable :
         B::Graphs::variables_named_by(bindings.kernels).variables) {
      if (!variable.constant) bindings.take_turns(variable.range);
    }
  }
  return EngineList<B>::make(std::move(function), std::move(bindings), package.metadata,
                             saved.outcomes);
}

}  // namespace reprise::detail
