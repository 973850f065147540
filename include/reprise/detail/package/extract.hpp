#pragma once

// From a live executable to a package.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/memory_map.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A package, and the memory that its buffers' contents are in.
template <Backend B>
struct Extracted {
  Package package;
  Bindings<B> bindings;  ///< With a buffer for each of the package's.

  /// Part of a buffer as a file holds it: scratch, stored pointers and what is withheld are zeros.
  void read(std::size_t index, std::uint64_t offset, std::span<std::byte> out,
            StreamState<B>& stream) const {
    const LiveBuffer<B>& buffer = bindings.buffers[index];
    if (buffer.role == Role::scratch) {
      std::ranges::fill(out, std::byte{0});
      return;
    }
    const Range wanted{offset, out.size()};
    part(buffer.view, wanted).download(out.data(), stream);
    const Range live{buffer.range().base + offset, out.size()};
    for (auto hidden = std::ranges::upper_bound(buffer.withheld, live.base, {}, &Range::end);
         hidden != buffer.withheld.end() && hidden->base < live.end(); ++hidden) {
      const Range shared = intersection(*hidden, live);
      std::ranges::fill(out.subspan(shared.base - live.base, shared.bytes), std::byte{0});
    }
    const auto end_of = [](std::uint64_t pointer) { return pointer + sizeof(Address); };
    for (auto pointer = std::ranges::upper_bound(buffer.pointers, offset, {}, end_of);
         pointer != buffer.pointers.end() && *pointer < wanted.end(); ++pointer) {
      const Range shared = intersection({*pointer, sizeof(Address)}, wanted);
      std::ranges::fill(out.subspan(shared.base - offset, shared.bytes), std::byte{0});
    }
  }
};

/// Finds all the memory that an executable can reach at this moment: its buffers, its modules'
/// variables, and whatever those hold pointers to.
template <Backend B>
class Extractor {
 public:
  Extractor(const Engine<B>& engine, SavedCode saved, StreamState<B>& stream, std::string_view verb)
      : bindings_(engine.bindings()),
        map_(bindings_),
        variables_(std::move(saved.variables)),
        stream_(stream),
        verb_(verb),
        package_{B::architecture(bindings_.device),
                 std::move(saved.code),
                 {},
                 {{engine.function(), {}, engine.summary().metadata}}},
        own_buffers_(map_.size()) {
    const auto count = static_cast<std::uint32_t>(B::multiprocessors(bindings_.device));
    package_.context = {package_.code.modules.empty() ? 0 : count, saved.limits};
  }

  Extracted<B> run() && {
    for (std::uint32_t i = 0; i < variables_.size(); ++i) {
      variable_index_.add(variables_[i].range, i);
      map_.add_area(view_of(variables_[i]), Role::state);
    }
    for (const LiveVariable& variable : variables_) {
      if (variable.reached && variable.changed) map_.add_rest(view_of(variable), Role::state);
    }
    describe_new_buffers();
    // Walk only from buffers that are in use. One that nothing points to, such as the pointer table
    // from `compile`'s second capture, holds only stale pointers.
    for (const Variant& variant : *package_.only_function().variants) {
      for (const Relocation& relocation : variant.first.relocations) {
        if (relocation.source == Source::buffer) map_.reach(relocation.index);
      }
    }
    map_.walk([&](const View<B>& piece) { return contents_of(piece, stream_); },
              [&](const StoredWord& word) { follow(word); });

    for (std::size_t i = 0; i < package_.buffers.size(); ++i) {
      std::vector<std::uint64_t>& offsets = bindings_.buffers[i].pointers;
      offsets.clear();
      for (const StoredPointer& pointer : package_.buffers[i].pointers)
        offsets.push_back(pointer.offset);
      note_origin(static_cast<std::uint32_t>(i));
      refuse_unaligned_pointer(bindings_.buffers[i]);
    }
    return {std::move(package_), std::move(bindings_)};
  }

 private:
  [[nodiscard]] View<B> view_of(const LiveVariable& variable) const {
    auto& allocator = Context<B>::of(bindings_.device).allocator();
    return part(allocator.wrap(variable.range, MemoryKind::device, nullptr), variable.range);
  }

  void note_origin(std::uint32_t number) {
    const LiveBuffer<B>& buffer = bindings_.buffers[number];
    const std::optional<std::uint32_t> variable = variable_index_.find(buffer.range().base);
    if (buffer.origin == Origin::library) package_.context->library_buffers.push_back(number);
    // A variable that is as the cubin has it gives nothing away.
    if (buffer.origin == Origin::undeclared && buffer.role != Role::scratch &&
        (!variable || variables_[*variable].changed))
      package_.context->undeclared_buffers.push_back(number);
  }

  /// Bytes may hold a packed struct. Of the words that are not aligned, only a high one that is the
  /// very start of a buffer or a tensor is too much like a pointer to pass for data.
  void refuse_unaligned_pointer(const LiveBuffer<B>& buffer) const {
    if (buffer.view.dtype != DType::uint8 || buffer.view.bytes() > largest_struct ||
        buffer.role == Role::scratch || buffer.origin == Origin::library ||
        !buffer.withheld.empty())
      return;
    const Bytes contents = contents_of(buffer.view, stream_);
    for (std::size_t at = 0; at + sizeof(Address) <= contents.size(); ++at) {
      const Address word = read_at(contents, at);
      if ((buffer.range().base + at) % sizeof(Address) == 0 || !is_high_start(word)) continue;
      throw CaptureError(text("cannot ", verb_, ' ', buffer.label(),
                              ": it holds a device address that is not aligned, at byte ", at,
                              "; align it to 8 bytes, or declare it as int8 if it is data"));
    }
  }

  [[nodiscard]] bool is_high_start(Address word) const {
    if (word < low_addresses || word >= Address{1} << 48) return false;
    if (const auto place = map_.find(word)) return place->offset == 0;
    if (word % device_alignment != 0) return false;
    const auto tensor = Context<B>::of(bindings_.device).allocator().find(word);
    return tensor && *tensor && (*tensor)->range().base == word;
  }

  /// Adds to the package the buffers that it lacks. Each is a root of the walk, unless it is one of
  /// the executable's own and has neither a name nor a variable.
  void describe_new_buffers() {
    for (auto i = static_cast<std::uint32_t>(package_.buffers.size()); i < map_.size(); ++i) {
      LiveBuffer<B>& live = bindings_.buffers[i];
      const bool is_new = i >= own_buffers_;
      // A loaded buffer keeps its address from the process that saved it. If a new buffer overlaps
      // one by chance, move the new one's saved address up, keeping its low 32 bits.
      Range saved{live.address, live.view.bytes()};
      while (is_new && addresses_.overlaps(saved)) saved.base += std::uint64_t{1} << 32;
      addresses_.add(saved);
      live.address = saved.base;

      const std::optional<VariablePlace> variable = variable_of(live);
      if (variable) live.variable = variable->name;
      package_.buffers.push_back(
          {live.name, live.role, live.view.dtype, live.view.shape, live.address, variable});
      if (is_new || !live.variable.empty() || !live.name.empty()) map_.reach(i);
    }
  }

  /// The module variable that a buffer lies in, if any. Kernels reach a variable by name, so the
  /// buffer must be loaded into the same variable.
  [[nodiscard]] std::optional<VariablePlace> variable_of(const LiveBuffer<B>& buffer) const {
    const Range range = buffer.range();
    const std::vector<std::uint32_t> found = variable_index_.overlapping(range);
    if (found.empty()) return std::nullopt;
    const LiveVariable& variable = variables_[found.front()];
    if (variable.holds_code_address) {
      throw CaptureError(
          text("cannot ", verb_, " the module variable ", variable.name,
               ": it is initialised with addresses of functions, which only the driver can fill "
               "in, and is changed or pointed at; keep the data in another variable"));
    }
    if (intersection(range, variable.range) != range) {
      throw CaptureError(text("cannot ", verb_, ' ', buffer.label(),
                              ": only part of it is the module variable ", variable.name, " of ",
                              counted(variable.range.bytes, "byte"),
                              "; borrow the variable as a tensor, and declare that"));
    }
    return VariablePlace{variable.module, variable.name, range.base - variable.range.base};
  }

  void follow(const StoredWord& word) {
    const auto holder = [&]() -> const LiveBuffer<B>& { return bindings_.buffers[word.holder]; };
    const auto refuse = [&](const auto&... why) {
      throw CaptureError(text("cannot ", verb_, ' ', holder().label(), ": ", why...));
    };
    if (word.reading == Reading::integer || word.reading == Reading::other_type) {
      if (!map_.resembles_pointer(word)) return;
      refuse("its ", holder().view.dtype, " elements hold what reads as a device address, at byte ",
             word.offset,
             "; declare a view of it as uint64 if it holds pointers, and as int8 if it is data");
    }
    // A library's workspace may still point to the arguments of its last call.
    const bool is_stale = holder().origin == Origin::library && holder().variable.empty() &&
                          !map_.find(word.address) &&
                          Context<B>::of(bindings_.device).allocator().find(word.address);
    if (is_stale) return;

    const std::uint32_t known = map_.size();
    const auto [target, host_memory] = map_.resolve(word.address);
    for (std::uint32_t i = known; i < map_.size(); ++i) {
      LiveBuffer<B>& found = bindings_.buffers[i];
      found.reached_by = "a pointer in " + holder().label();
      // The author of a declared table has put this tensor there.
      const bool is_whole_tensor = found.view.storage->is_exposed_only_whole();
      if (is_whole_tensor && !holder().name.empty()) found.origin = Origin::declared;
    }
    if (host_memory) {
      refuse("it holds a pointer to ", host_memory_name(*host_memory),
             "; keep the data on the device");
    }
    describe_new_buffers();
    if (!target) return;

    if (word.reading == Reading::declared_bytes) {
      refuse(
          "it holds what reads as a device address; declare it as uint64 if that is a pointer, "
          "and as int8 if it is data");
    }
    // Libraries such as cuFFT keep pointers to their tables in module variables, which the user
    // cannot declare. So a word in a variable is taken as a pointer if it points to a buffer's
    // start.
    const bool table_start = !holder().variable.empty() && target->offset == 0;
    if (word.reading == Reading::two_numbers && !table_start) {
      refuse(
          "it holds what reads both as a device address and as two numbers; borrow it, and "
          "declare it with its type");
    }
    map_.reach(target->buffer);
    package_.buffers[word.holder].pointers.push_back({word.offset, target->buffer, target->offset});
  }

  Bindings<B> bindings_;  // a copy, with the buffers that are found here
  MemoryMap<B> map_;
  std::vector<LiveVariable> variables_;
  RangeIndex variable_index_;
  StreamState<B>& stream_;
  std::string_view verb_;
  Package package_;
  std::uint32_t own_buffers_;
  RangeSet addresses_;  // of the package's buffers
};

/// `saved` is the code of the engine's kernels. The function's sample has no outcomes yet. No call
/// may be queued meanwhile. Throws `CaptureError` for memory that no file can hold, and says that
/// it cannot `verb` that.
template <Backend B>
Extracted<B> extract(const Engine<B>& engine, SavedCode saved, StreamState<B>& stream,
                     std::string_view verb = "save") {
  return Extractor<B>(engine, std::move(saved), stream, verb).run();
}

}  // namespace reprise::inline REPRISE_ABI::detail
