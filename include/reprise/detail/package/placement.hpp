#pragma once

// Gives a package's buffers their places on a device. Each function here deals only with those that
// are `wanted`, which has a flag for each buffer.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/package/uploader.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/runtime/graphs.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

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
std::vector<View<B>> allocate_buffers(const std::vector<Buffer>& buffers,
                                      const std::vector<bool>& wanted, int device) {
  auto& allocator = Context<B>::of(device).allocator();
  std::vector<Range> clusters;
  clusters.reserve(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (wanted[i] && !buffer.variable) clusters.push_back({buffer.address, buffer.bytes()});
  }
  if (!clusters.empty()) clusters = merged(std::move(clusters), B::page_bytes(device));
  require_room<B>(clusters, device);
  // CUDA's regions of addresses lie terabytes apart, and no free place may have room for both.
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
    if (!wanted[i] || buffer.variable) continue;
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

/// Finds the buffers that lie in the variables of loaded modules. Throws `FormatError` if one is
/// missing.
template <Backend B>
void find_variables(const std::vector<Buffer>& buffers, const std::vector<bool>& wanted,
                    const LoadedCode& code, int device, std::vector<View<B>>& views) {
  auto& allocator = Context<B>::of(device).allocator();
  for (std::size_t i = 0; i < views.size(); ++i) {
    const Buffer& buffer = buffers[i];
    if (!wanted[i] || !buffer.variable) continue;
    const VariablePlace& place = *buffer.variable;
    const Range whole = B::Graphs::find_variable(code.modules.at(place.module), place.name);
    if (whole.bytes == 0 || whole.bytes < place.offset + buffer.bytes()) {
      throw FormatError(text("it is damaged: module ", place.module, " has no variable '",
                             place.name, "' of ", counted(place.offset + buffer.bytes(), "byte"),
                             " or more; save it again"));
    }
    const Range range{whole.base + place.offset, buffer.bytes()};
    views[i] = View<B>::over(allocator.wrap(range, MemoryKind::device, code.owner), buffer.shape,
                             buffer.dtype);
  }
}

/// Part of a buffer's memory, as a function sees it.
template <Backend B>
View<B> view_in(const View<B>& buffer, const BufferView& view) {
  return {buffer.storage, buffer.data + view.offset, view.shape, view.dtype};
}

/// The addresses that a view withholds, once it has its `place`.
template <Backend B>
std::vector<Range> withheld_in(const View<B>& place, const BufferView& view) {
  std::vector<Range> parts = view.withheld;
  for (Range& part : parts) part.base += place.range().base;
  return parts;
}

/// Writes the stored pointers. Call it after uploading all the buffers, since they may overlap.
template <Backend B>
void write_pointers(const std::vector<Buffer>& buffers, const std::vector<bool>& wanted,
                    const std::vector<View<B>>& views, Uploader<B>& uploader) {
  std::vector<Address> run;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (!wanted[i]) continue;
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

}  // namespace reprise::inline REPRISE_ABI::detail
