#pragma once

#include <reprise/detail/base/mapping.hpp>
#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/buffers.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// All the memory that a program can reach at this moment: its buffers, its modules' variables, and
/// whatever those hold pointers to. It adds buffers to `program`, and fills in their `variable` and
/// `pointers`. Throws `CaptureError` for what no file can hold.
template <Backend B>
class Snapshot {
 public:
  Snapshot(Program& program, const Bindings<B>& bindings, std::vector<LiveVariable> variables,
           StreamState<B>& stream)
      : buffers_(program.buffers),
        memory_(bindings.buffers),
        variables_(std::move(variables)),
        stream_(stream),
        reached_(buffers_.size()) {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      loaded_.push_back(std::exchange(buffers_[i].pointers, {}));
      buffers_[i].variable = variable_of(i);
      if (!buffers_[i].name.empty() || buffers_[i].variable) reach(i);
    }
    for (const Variant& variant : program.variants) {
      for (const Relocation& relocation : variant.first.relocations) {
        if (relocation.source == Source::buffer) reach(relocation.index);
      }
    }
    for (const LiveVariable& variable : variables_) {
      if (variable.changed) add(wrap(variable.range), Role::weight);
    }
    while (!unread_.empty()) {
      const std::size_t next = unread_.back();
      unread_.pop_back();
      find_pointers(next);
    }
  }

  /// For each buffer.
  [[nodiscard]] std::span<const View<B>> memory() const noexcept { return memory_; }

  /// Part of a buffer as a file holds it.
  void read(std::size_t index, std::uint64_t offset, std::span<std::byte> out) const {
    const Buffer& buffer = buffers_[index];
    if (buffer.role == Role::scratch) {
      std::ranges::fill(out, std::byte{0});
      return;
    }
    const View<B>& view = memory_[index];
    part(view.storage, {address_of(view.data) + offset, out.size()}).download(out.data(), stream_);
    for (const StoredPointer& pointer : within(buffer.pointers, {offset, out.size()})) {
      const std::uint64_t first = std::max(pointer.offset, offset) - offset;
      const std::uint64_t last = std::min<std::uint64_t>(pointer.offset + 8 - offset, out.size());
      std::ranges::fill(out.subspan(first, last - first), std::byte{0});
    }
  }

 private:
  [[nodiscard]] StorageRef<B> wrap(Range range) const {
    return Context<B>::of(stream_.device()).allocator().wrap(range, MemoryKind::device, nullptr);
  }

  /// Kernels reach a variable by name, so a buffer that lies in one must do so once loaded too.
  [[nodiscard]] std::optional<VariablePlace> variable_of(std::size_t index) const {
    const Range range = memory_[index].range();
    for (const LiveVariable& variable : variables_) {
      if (!variable.range.overlaps(range)) continue;
      if (variable.linked) {
        throw CaptureError(text("cannot save the module variable ", variable.name,
                                ": it is initialised with addresses that only the driver can fill "
                                "in, and is changed or pointed at; set it from the host instead"));
      }
      if (variable.range.contains(range.base) && range.end() <= variable.range.end())
        return VariablePlace{variable.module, variable.name, range.base - variable.range.base};
      throw CaptureError(text("cannot save ", label(buffers_[index]),
                              ": only part of it is the module variable ", variable.name, " of ",
                              counted(variable.range.bytes, "byte"),
                              "; borrow the variable as a tensor, and declare that"));
    }
    return std::nullopt;
  }

  /// Memory that nothing leads to, such as the table of a second capture, has only stale pointers.
  void reach(std::size_t index) {
    if (reached_[index]) return;
    reached_[index] = true;
    unread_.push_back(index);
  }

  /// Adds the parts of a storage that no buffer covers.
  void add(const StorageRef<B>& storage, Role role) {
    std::vector<Range> covered;
    covered.reserve(memory_.size());
    for (const View<B>& view : memory_) covered.push_back(view.range());
    for (const Range& gap : uncovered(storage->range(), std::move(covered))) {
      // A loaded program's addresses are another process's, and must not overlap ours by chance.
      Range old = gap;
      const auto overlaps = [&](const Buffer& b) { return old.overlaps({b.address, b.bytes()}); };
      while (std::ranges::any_of(buffers_, overlaps)) old.base += std::uint64_t{1} << 32;
      memory_.push_back(part(storage, gap));
      buffers_.push_back({"", role, DType::uint8, memory_.back().shape, old.base});
      buffers_.back().variable = variable_of(buffers_.size() - 1);
      loaded_.emplace_back();
      reached_.push_back(false);
      reach(buffers_.size() - 1);
    }
  }

  void find_pointers(std::size_t index) {
    const Buffer buffer = buffers_[index];
    const bool bytes = buffer.dtype == DType::uint8 && buffer.role != Role::scratch;
    if (!holds_pointers(buffer) && !bytes) return;
    const View<B> view = memory_[index];
    std::map<std::uint64_t, Address> words;  // by offset
    for_each_piece(view, stream_, [&](Address base, const Bytes& piece) {
      const std::uint64_t first = base - address_of(view.data);
      for_each_address(piece, base, buffer.dtype,
                       [&](std::size_t at, Address word) { words[first + at] = word; });
      // What the file listed is a pointer, whatever it looks like now.
      for (const StoredPointer& known : within(loaded_[index], {first, piece.size()})) {
        if (known.offset >= first && known.offset + 8 <= first + piece.size())
          words[known.offset] = read_at(piece, known.offset - first);
      }
      for (const auto& [offset, address] : std::exchange(words, {}))
        follow(index, buffer, offset, address);
    });
  }

  /// Notes a word of a buffer as a pointer, if it is one.
  void follow(std::size_t index, const Buffer& buffer, std::uint64_t offset, Address address) {
    // Declared bytes, such as a map of labels, read as low addresses too often to refuse them all.
    if (!holds_pointers(buffer) && address < low_addresses && address % device_alignment != 0)
      return;
    const std::optional<BufferOffset> target = find(address, buffer);
    if (!target) return;
    if (!holds_pointers(buffer)) {
      throw CaptureError(text("cannot save ", label(buffer),
                              ": it holds what reads as a device address; declare it as uint64 "
                              "if that is a pointer, and as int8 if it is data"));
    }
    const bool trusted = buffer.dtype != DType::uint8 || (buffer.variable && target->offset == 0) ||
                         !within(loaded_[index], {offset, 8}).empty();
    if (!trusted && reads_as_two_numbers(address)) {
      throw CaptureError(text("cannot save ", label(buffer),
                              ": it holds what reads both as a device address and as two numbers; "
                              "borrow it, and declare it with its type"));
    }
    reach(target->buffer);
    buffers_[index].pointers.push_back({offset, target->buffer, target->offset});
  }

  /// The pointers that overlap a range of offsets.
  static std::span<const StoredPointer> within(std::span<const StoredPointer> all, Range range) {
    const auto end_of = [](const StoredPointer& pointer) { return pointer.offset + 8; };
    return {std::ranges::upper_bound(all, range.base, {}, end_of),
            std::ranges::lower_bound(all, range.end(), {}, &StoredPointer::offset)};
  }

  /// Where an address that `holder` holds leads, if anywhere.
  std::optional<BufferOffset> find(Address address, const Buffer& holder) {
    const auto inside = [&](const Range& range) { return range.contains(address); };
    if (const auto place = among_buffers(address, inside)) return place;
    const auto variable = std::ranges::find_if(variables_, inside, &LiveVariable::range);
    if (variable != variables_.end()) {
      add(wrap(variable->range), Role::weight);
    } else if (const StorageRef<B> storage = storage_at<B>(stream_.device(), address)) {
      if (storage->kind() != MemoryKind::device) {
        throw CaptureError(text("cannot save ", label(holder), ": it holds a pointer to ",
                                host_memory_name(storage->kind()),
                                "; keep the data on the device"));
      }
      add(storage, Role::state);
    }
    if (const auto place = among_buffers(address, inside)) return place;
    return among_buffers(address,
                         [&](const Range& r) { return r.bytes != 0 && r.end() == address; });
  }

  template <class Holds>
  [[nodiscard]] std::optional<BufferOffset> among_buffers(Address address, Holds holds) const {
    const auto view = std::ranges::find_if(memory_, holds, &View<B>::range);
    if (view == memory_.end()) return std::nullopt;
    return BufferOffset{static_cast<std::uint32_t>(view - memory_.begin()),
                        static_cast<std::int64_t>(address - address_of(view->data))};
  }

  std::vector<Buffer>& buffers_;
  std::vector<View<B>> memory_;
  std::vector<LiveVariable> variables_;
  StreamState<B>& stream_;
  std::vector<std::vector<StoredPointer>> loaded_;  // for each buffer, what its file listed
  std::vector<bool> reached_;
  std::vector<std::size_t> unread_;
};

}  // namespace reprise::detail
