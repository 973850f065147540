#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/ledger.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/buffers.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// The memory that a function uses and that outlives its runs: weights and state, declared or
/// found.
template <Backend B>
class FixedMemory {
 public:
  FixedMemory(const Request<B>& request, Bindings<B>& bindings, StreamState<B>& stream)
      : bindings_(bindings),
        ledger_(bindings, stream),
        scratch_(request.scratch),
        sees_uses_(request.function != nullptr) {
    require_distinct_names(request.buffers, "weights or states");
    for (const auto& [name, role, view] : request.buffers) {
      require_on_device(view, bindings_.device, text("'", name, "'"));
      ledger_.add(name, role, view);
    }
    for (const View<B>& view : scratch_)
      require_on_device(view, bindings_.device, "a scratch area");
  }

  [[nodiscard]] const Ledger<B>& ledger() const noexcept { return ledger_; }

  /// For scratch whose contents turn out to matter.
  void keep_scratch_as_state() {
    for (Entry& entry : ledger_.entries()) {
      if (entry.buffer.role != Role::scratch) continue;
      entry.buffer.role = Role::state;
      entry.compared = false;
    }
  }

  /// The scratch that can move: `allocated` by a graph, or declared and not a buffer.
  [[nodiscard]] std::vector<Range> work_areas(std::vector<Range> allocated) const {
    for (const View<B>& area : scratch_) {
      for (const Range& gap : uncovered(area.range(), ledger_.ranges())) allocated.push_back(gap);
    }
    return merged(std::move(allocated));
  }

  /// An eager run is about to write to a tensor from outside, which may turn out to be a mistake.
  void before_write(Storage<B>& storage, Access access) {
    if (access == Access::update) ledger_.claim_state(StorageRef<B>::share(storage));
    if (!is_memory(storage)) return;
    for (const Range& gap : undescribed(storage.range()))
      ledger_.snapshots().remember(StorageRef<B>::share(storage), gap);
  }

  /// Comes before any of a capture's uses is noted, since a borrow may lie within another of them.
  void note_borrows(const std::vector<Held<B>>& outside) {
    for (const Held<B>& used : outside) {
      if (used.storage->keeps_alive() || undescribed(used.storage->range()).empty()) continue;
      ledger_.snapshots().renew(used.storage);
    }
  }

  /// A capture used a tensor from outside. A kernel may reach any part of it, declared or not.
  void note_use(const Held<B>& used) {
    const StorageRef<B>& storage = used.storage;
    const Access access = used.access;
    if (!is_memory(*storage)) return hold(storage, access);
    const Range whole = storage->range();
    for (const Range& gap : undescribed(whole)) {
      const Role role = access == Access::update ? Role::state : Role::weight;
      if (role == Role::weight && ledger_.extend(storage, gap)) continue;
      ledger_.add("", role, part(storage, gap, used.dtype)).trusted = access == Access::lookup;
    }
    if (access == Access::lookup) return;
    if (std::ranges::any_of(scratch_, [&](const View<B>& v) { return v.range().overlaps(whole); }))
      return;
    const Entry* first = nullptr;
    bool all_weights = true;
    for (Entry& entry : ledger_.entries()) {
      if (!entry.range().overlaps(whole)) continue;
      if (first == nullptr) first = &entry;
      all_weights = all_weights && entry.buffer.role == Role::weight;
      // An executable lists all of its state, also what no node of this shape points to.
      if (access != Access::update) entry.used_with = whole;
    }
    // A sample can hide a write, as zeros hide a product.
    if (first == nullptr || !all_weights) return;
    if (access == Access::store) Ledger<B>::refuse_write(*first);
    if (access != Access::update) return;
    throw CaptureError(text("an executable that the function calls has ", label(first->buffer),
                            " as state; declare it in the options' state, or, if nothing writes to "
                            "it, as a weight of that executable"));
  }

  /// Makes a trace's own memory a buffer, since it cannot move.
  void keep(const StorageRef<B>& storage) { ledger_.add("", Role::scratch, bytes_view(storage)); }

  /// The buffer that holds an address, among those there are.
  std::optional<BufferOffset> known(Address address) {
    return point_at(address, [&](const Range& range) { return range.contains(address); });
  }

  /// The buffer that a pointer leads into, which becomes one if need be. `describe` names what
  /// holds the pointer. Memory that the function is not seen to use is a weight only if a node
  /// holds it, since a library that writes there would have had to ask for its address.
  template <class Describe>
  std::optional<BufferOffset> find(Address address, Describe describe, bool in_node = true) {
    if (const auto place = known(address)) return place;
    discover(address, describe, in_node && sees_uses_ ? Role::weight : Role::state);
    if (const auto place = known(address)) return place;
    return point_at(address, [&](const Range& r) { return r.bytes != 0 && r.end() == address; });
  }

  /// Adds the memory that buffers hold pointers to, but for what is `passing`.
  template <class Passing>
  void follow_pointers(Passing passing) {
    for (; followed_ < ledger_.entries().size(); ++followed_) {
      const Buffer buffer = ledger_.entries()[followed_].buffer;
      if (!holds_pointers(buffer)) continue;
      std::set<Address> addresses;
      for_each_address(ledger_.entries()[followed_].initial, buffer.address, buffer.dtype,
                       [&](std::size_t /*offset*/, Address word) { addresses.insert(word); });
      for (const Address address : addresses) {
        // A function's state may still hold addresses from its eager runs.
        if (buffer.role == Role::weight || !sees_uses_) tabled_.push_back(address);
        if (passing(address)) continue;
        // What may be data must not draw in other code's memory, which the proof would restore.
        if (buffer.dtype == DType::uint8 && reads_as_two_numbers(address) &&
            !Context<B>::of(bindings_.device).allocator().find(address)) {
          known(address);
        } else {
          find(address, [&] { return "a pointer in " + label(buffer); }, false);
        }
      }
    }
  }

  /// Whether a buffer holds a pointer into a range.
  [[nodiscard]] bool in_table(Range range) const {
    return std::ranges::any_of(tabled_, [&](Address address) { return range.contains(address); });
  }

  /// A pointer that no relocation covers works here, where its memory stays put, but not once
  /// loaded.
  void refuse_saving_hidden_pointers() {
    for (const Entry& entry : ledger_.entries()) {
      const auto reaches = [&](const Entry& e) {
        return e.pointed_at && e.range().overlaps(entry.used_with);
      };
      if (entry.used_with.bytes == 0 || entry.pointed_at ||
          std::ranges::any_of(ledger_.entries(), reaches))
        continue;
      bindings_.refuse_saving(text("the function uses ", label(entry.buffer),
                                   " but no node holds its address as an aligned pointer"));
    }
  }

 private:
  using Entry = typename Ledger<B>::Entry;

  static bool is_memory(const Storage<B>& storage) {
    return storage.range().bytes != 0 && storage.kind() != MemoryKind::pinned;
  }

  [[nodiscard]] std::vector<Range> undescribed(Range range) const {
    std::vector<Range> covered = ledger_.ranges();
    for (const View<B>& area : scratch_) covered.push_back(area.range());
    return uncovered(range, std::move(covered));
  }

  template <class Holds>
  std::optional<BufferOffset> point_at(Address address, Holds holds) {
    const auto entry = std::ranges::find_if(ledger_.entries(), holds, &Entry::range);
    if (entry == ledger_.entries().end()) return std::nullopt;
    entry->pointed_at = true;
    return BufferOffset{static_cast<std::uint32_t>(entry - ledger_.entries().begin()),
                        static_cast<std::int64_t>(address - entry->buffer.address)};
  }

  void hold(const StorageRef<B>& storage, Access access) {
    auto& held = bindings_.held;
    auto known =
        std::ranges::find(held, storage.get(), [](const Held<B>& h) { return h.storage.get(); });
    if (known == held.end()) known = held.insert(held.end(), {storage});
    if (!only_reads(access)) known->access = Access::update;
  }

  /// Adds the memory at an address that no buffer holds. A tensor of ours takes `role`.
  template <class Describe>
  void discover(Address address, Describe describe, Role role) {
    for (const View<B>& area : scratch_) {
      if (!area.range().contains(address)) continue;
      for (const Range& gap : uncovered(area.range(), ledger_.ranges()))
        ledger_.add("", Role::scratch, part(area.storage, gap));
      return;
    }
    StorageRef<B> storage = storage_at<B>(bindings_.device, address);
    if (!storage) return;
    if (storage->kind() != MemoryKind::device) {
      bindings_.refuse_saving(text(describe(), " points to ", host_memory_name(storage->kind())));
      if (storage->kind() == MemoryKind::pinned) return;
    }
    const bool ours = storage->keeps_alive();
    // CUDA does not say whether each variable of a module is an allocation of its own.
    const Range variable = ours ? Range{} : B::Graphs::variable_at(bindings_.kernels, address);
    for (const Range& gap : undescribed(variable.bytes != 0 ? variable : storage->range())) {
      // Stale padding may point at another thread's tensor too.
      const bool restorable = !(ours && sees_uses_);
      Entry& entry = ledger_.add("", ours ? role : Role::state, part(storage, gap), restorable);
      entry.compared = !ours && sees_uses_;
    }
  }

  Bindings<B>& bindings_;
  Ledger<B> ledger_;
  std::vector<View<B>> scratch_;
  bool sees_uses_;  // there is a function to watch, not only a graph
  std::size_t followed_ = 0;
  std::vector<Address> tabled_;
};

}  // namespace reprise::detail
