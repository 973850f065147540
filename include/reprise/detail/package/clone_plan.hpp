#pragma once

// Decides which memory a clone gets a copy of. It shares the rest with its original.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/package/extract_bundle.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Adds to `copied` each buffer that holds a pointer to one that is copied, however indirectly.
inline void copy_holders(const std::vector<Buffer>& buffers, std::vector<bool>& copied) {
  std::vector<std::vector<std::size_t>> holders(buffers.size());
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    for (const StoredPointer& pointer : buffers[i].pointers) holders[pointer.buffer].push_back(i);
    if (copied[i]) open.push_back(i);
  }
  while (!open.empty()) {
    const std::size_t target = open.back();
    open.pop_back();
    for (const std::size_t holder : holders[target]) {
      if (!copied[holder]) open.push_back(holder);
      copied[holder] = true;
    }
  }
}

/// For each buffer of a bundle, whether a node or a table holds an address in it.
inline std::vector<bool> pointed_at(const Package& package) {
  std::vector<bool> pointed(package.buffers.size());
  for (const SavedFunction& function : package.functions) {
    for (const Variant& variant : *function.variants) {
      for (const Relocation& relocation : variant.first.relocations) {
        if (relocation.source == Source::buffer)
          pointed[function.views[relocation.index].buffer] = true;
      }
    }
  }
  for (const Buffer& buffer : package.buffers) {
    for (const StoredPointer& pointer : buffer.pointers) pointed[pointer.buffer] = true;
  }
  return pointed;
}

/// A kernel that is given the start of a tensor may use a later slice that was declared apart, and
/// to which nothing points. The two must then keep their distance. So such a weight is copied with
/// the state before it, and such state after a shared weight is refused.
template <Backend B>
void keep_slices_together(const ExtractedBundle<B>& bundle, std::vector<bool>& copied) {
  const Package& package = bundle.whole.package;
  const std::vector<LiveBuffer<B>>& blocks = bundle.whole.bindings.buffers;
  std::vector<const LiveBuffer<B>*> views(blocks.size());  // of each block, a named one if any
  for (std::size_t f = 0; f < bundle.functions.size(); ++f) {
    for (std::size_t i = 0; i < bundle.functions[f].buffers.size(); ++i) {
      const LiveBuffer<B>*& view = views[package.functions[f].views[i].buffer];
      if (view == nullptr || view->name.empty()) view = &bundle.functions[f].buffers[i];
    }
  }
  // A file does not say which buffers were one tensor, so loaded ones that touch may have been.
  auto& allocator = Context<B>::of(bundle.whole.bindings.device).allocator();
  const auto continues_tensor = [&](std::size_t i) {
    const Address base = blocks[i].range().base;
    return views[i]->view.storage.get() == views[i - 1]->view.storage.get() ||
           (blocks[i - 1].range().end() == base && allocator.is_mapped(base));
  };
  const std::vector<bool> pointed = pointed_at(package);
  std::optional<std::size_t> start;
  for (std::size_t i = 0; i < blocks.size() && blocks[i].view.bytes() != 0; ++i) {
    if (start && !continues_tensor(i)) start.reset();
    if (pointed[i]) start = i;
    if (!start || copied[i] == copied[*start] || views[i]->name.empty()) continue;
    if (copied[i]) {
      throw CaptureError(text("cannot clone ", views[i]->label(),
                              ": no kernel is given its address, so one may reach it from ",
                              views[*start]->label(),
                              " before it, which a clone shares; give it a tensor of its own, or "
                              "do not declare it if it is not used"));
    }
    copied[i] = true;
  }
}

/// For each buffer of the package, whether a clone needs its own. Those are all that a call may
/// write, all that lead to those, and those in the variables of the package's modules, if any.
template <Backend B>
std::vector<bool> buffers_to_copy(const ExtractedBundle<B>& bundle) {
  RangeSet guarded;  // some of it is written by functions that are not being cloned
  for (const Bindings<B>& function : bundle.functions) {
    for (const StorageUse<B>& guard : function.guards) guarded.add(guard.touch.range);
  }
  const std::vector<Buffer>& buffers = bundle.whole.package.buffers;
  std::vector<bool> copied(buffers.size());
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    copied[i] = buffers[i].role != Role::weight || buffers[i].variable ||
                guarded.overlaps(bundle.whole.bindings.buffers[i].range());
  }
  copy_holders(buffers, copied);
  keep_slices_together(bundle, copied);
  return copied;
}

}  // namespace reprise::inline REPRISE_ABI::detail
