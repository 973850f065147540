#pragma once

// From several live executables to one package, in which what they share appears once.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/package/extract.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/runtime/guards.hpp>
#include <reprise/detail/runtime/members.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
struct ExtractedBundle {
  /// The package. Its buffers are disjoint blocks, in the order of their addresses here, and then
  /// one for each empty view.
  Extracted<B> whole;
  std::vector<Bindings<B>> functions;  ///< With a buffer for each of the function's views.
};

/// Joins the packages of single functions, which were extracted with the same code.
template <Backend B>
class BundleMerger {
 public:
  explicit BundleMerger(std::vector<Extracted<B>> parts) {
    const Package& first = parts.front().package;
    package_ = {first.target, first.code, {}, {}, {}, true};
    package_.context = {first.context->multiprocessors, first.context->limits};
    for (Extracted<B>& each : parts) {
      package_.functions.push_back(std::move(each.package.only_function()));
      package_.functions.back().views = views_of(each.package, {});
      buffers_.push_back(std::move(each.package.buffers));
      functions_.push_back(std::move(each.bindings));
    }
  }

  ExtractedBundle<B> run() && {
    place_views();
    describe_blocks();
    choose_addresses();
    merge_pointers();
    Bindings<B> blocks = live_blocks();
    return {{std::move(package_), std::move(blocks)}, std::move(functions_)};
  }

 private:
  /// Calls `visit(view, live, saved)` with the three descriptions of each function's each buffer.
  template <class Visit>
  void for_each_view(Visit visit) {
    for (std::size_t f = 0; f < functions_.size(); ++f) {
      for (std::size_t i = 0; i < buffers_[f].size(); ++i)
        visit(package_.functions[f].views[i], functions_[f].buffers[i], buffers_[f][i]);
    }
  }

  void place_views() {
    const std::vector<Range> blocks = blocks_of<B>(functions_);
    ranges_ = blocks;
    for_each_view([&](BufferView& view, const LiveBuffer<B>& live, const Buffer& /*saved*/) {
      const Range range = live.range();
      if (range.bytes == 0) ranges_.push_back(range);
      view.buffer = static_cast<std::uint32_t>(range.bytes == 0 ? ranges_.size() - 1
                                                                : block_at(blocks, range.base));
      view.offset = range.base - ranges_[view.buffer].base;
    });
  }

  /// A block is state unless its views agree on another role. It takes the name and the type of a
  /// view that covers it, for other tools to show.
  void describe_blocks() {
    std::vector<std::optional<Role>> roles(ranges_.size());
    for_each_view([&](const BufferView& view, const LiveBuffer<B>&, const Buffer&) {
      std::optional<Role>& role = roles[view.buffer];
      role = role.value_or(view.role) == view.role ? view.role : Role::state;
    });
    for (std::size_t i = 0; i < ranges_.size(); ++i)
      package_.buffers.push_back({"", *roles[i], DType::uint8, {ranges_[i].bytes}});

    std::set<std::pair<Role, std::string>> names;
    for_each_view([&](BufferView& view, LiveBuffer<B>& live, const Buffer& saved) {
      Buffer& block = package_.buffers[view.buffer];
      // No replay backs up a loaded executable's scratch, but this is another function's data.
      if (view.role == Role::scratch && block.role != Role::scratch) {
        view.role = live.role = Role::state;
        view.name = live.name = "";
        live.withheld.assign(1, live.range());
      }
      for (const Range& part : live.withheld)
        view.withheld.push_back({part.base - live.range().base, part.bytes});
      if (saved.variable) {
        block.variable = saved.variable;
        block.variable->offset -= view.offset;
      }
      if (view.bytes() != block.bytes() || !block.name.empty()) return;
      block.dtype = view.dtype;
      block.shape = view.shape;
      if (!view.name.empty() && names.emplace(block.role, view.name).second) block.name = view.name;
    });
  }

  /// Blocks keep the addresses that they were compiled with, so that a loaded bundle gives the same
  /// file again. Those of functions from different files may clash. Then all take their addresses
  /// here, which have the same low 32 bits and distances.
  void choose_addresses() {
    std::vector<std::optional<Address>> kept(ranges_.size());
    bool clash = false;
    for_each_view([&](const BufferView& view, const LiveBuffer<B>&, const Buffer& saved) {
      const Address address = saved.address - view.offset;
      clash |= std::exchange(kept[view.buffer], address).value_or(address) != address;
    });
    RangeSet taken;
    for (std::size_t i = 0; i < ranges_.size(); ++i) {
      clash |= taken.overlaps({*kept[i], ranges_[i].bytes});
      taken.add({*kept[i], ranges_[i].bytes});
    }
    for (std::size_t i = 0; i < ranges_.size(); ++i)
      package_.buffers[i].address = clash ? ranges_[i].base : *kept[i];
  }

  /// A word that one function holds as a pointer is one for all that see it.
  void merge_pointers() {
    std::vector<std::map<std::uint64_t, StoredPointer>> found(ranges_.size());
    for (std::size_t f = 0; f < functions_.size(); ++f) {
      const std::vector<BufferView>& views = package_.functions[f].views;
      for (std::size_t i = 0; i < views.size(); ++i) {
        for (const StoredPointer& pointer : buffers_[f][i].pointers) {
          const BufferView& target = views[pointer.buffer];
          const std::uint64_t offset = views[i].offset + pointer.offset;
          const std::int64_t addend = static_cast<std::int64_t>(target.offset) + pointer.addend;
          found[views[i].buffer].emplace(offset, StoredPointer{offset, target.buffer, addend});
        }
      }
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      for (const auto& entry : found[i]) package_.buffers[i].pointers.push_back(entry.second);
    }
    for_each_view([&](const BufferView& view, LiveBuffer<B>& live, const Buffer&) {
      live.pointers = pointer_offsets(package_, view);
    });
  }

  /// A byte is withheld only if every function that covers it withholds it.
  Bindings<B> live_blocks() {
    RangeSet disclosed;
    for_each_view([&](const BufferView&, const LiveBuffer<B>& live, const Buffer&) {
      RangeSet withheld;
      for (const Range& part : live.withheld) withheld.add(part);
      for (const Range& part : withheld.gaps_in(live.range())) disclosed.add(part);
    });
    Bindings<B> blocks{functions_.front().device};
    auto& allocator = Context<B>::of(blocks.device).allocator();
    for (std::size_t i = 0; i < ranges_.size(); ++i) {
      const Buffer& block = package_.buffers[i];
      const StorageRef<B> storage = allocator.wrap(ranges_[i], MemoryKind::device, nullptr);
      LiveBuffer<B> live{block.name, block.role, part(storage, ranges_[i])};
      live.withheld = disclosed.gaps_in(ranges_[i]);
      for (const StoredPointer& pointer : block.pointers) live.pointers.push_back(pointer.offset);
      blocks.buffers.push_back(std::move(live));
    }
    return blocks;
  }

  Package package_;
  std::vector<Bindings<B>> functions_;
  std::vector<std::vector<Buffer>> buffers_;  // of each function's own package
  std::vector<Range> ranges_;                 // where each block lies in this process
};

/// Narrows `saved.variables[...].reached`, which holds for all the kernels of a bundle, to one
/// function. Otherwise each would count the others' variables as its state, and wait for their
/// calls. `in_buffers` is the memory of all the functions' buffers.
template <Backend B>
void keep_own_reach(SavedCode& saved, const Bindings<B>& bindings,
                    const std::vector<std::uint32_t>& kernels, const RangeSet& in_buffers) {
  std::set<std::optional<std::uint32_t>> modules;
  for (const std::uint32_t kernel : kernels) modules.insert(saved.code.kernels[kernel].module);
  RangeSet own;
  for (const LiveBuffer<B>& buffer : bindings.buffers) own.add(buffer.range());
  for (LiveVariable& variable : saved.variables) {
    // Release 0.1 gave a function no buffer for a variable that had not changed.
    const bool is_anothers = bindings.origins_known && in_buffers.overlaps(variable.range) &&
                             !own.overlaps(variable.range);
    if (is_anothers || !modules.contains(variable.module)) variable.reached = false;
  }
}

/// Whether a package is to have the kernels, which is slow, and the places of their variables.
enum class WithCode : std::uint8_t { no, yes };

/// As `extract`, for the functions of a bundle. Their memory is ready to be read when it returns.
template <Backend B>
ExtractedBundle<B> extract_bundle(const Members<B>& members, WithCode with_code,
                                  StreamState<B>& stream, std::string_view verb) {
  std::vector<KernelHandle> kernels;
  std::vector<std::vector<std::uint32_t>> lists;
  RangeSet in_buffers;
  for (const auto& engine : members.engines) {
    std::vector<std::uint32_t>& list = lists.emplace_back();
    for (const KernelHandle kernel : engine->bindings().kernels)
      list.push_back(intern(kernels, kernel));
    for (const LiveBuffer<B>& buffer : engine->bindings().buffers) in_buffers.add(buffer.range());
    engine->order(stream);
  }
  B::synchronize(stream.handle());

  const SavedCode code = with_code == WithCode::yes ? B::Graphs::save_code(kernels) : SavedCode{};
  std::vector<Extracted<B>> parts;
  members.for_each([&](std::size_t i) {
    const Engine<B>& engine = *members.engines[i];
    SavedCode own = code;
    if (with_code == WithCode::yes) keep_own_reach(own, engine.bindings(), lists[i], in_buffers);
    Extracted<B>& part = parts.emplace_back(extract(engine, std::move(own), stream, verb));
    part.package.only_function().name = members.names[i];
    part.package.only_function().kernels = lists[i];
    for (const LiveBuffer<B>& buffer : part.bindings.buffers)
      buffer.view.storage->order(stream, Access::read);
  });
  B::synchronize(stream.handle());
  return BundleMerger<B>(std::move(parts)).run();
}

}  // namespace reprise::inline REPRISE_ABI::detail
