#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/proof/checkpoint.hpp>
#include <reprise/detail/proof/memory_map.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace reprise::detail {

template <Backend B>
void require_on_device(const View<B>& view, int device, const std::string& what) {
  if (view.device() == device) return;
  throw ArgumentError(text(what, " is on ", B::name, ':', view.device(),
                           ", but the executable is made for ", B::name, ':', device,
                           "; copy it there"));
}

/// The memory that a function uses and that outlives its runs: weights and state, declared or
/// found. This decides the role of each buffer, and keeps each in a checkpoint.
template <Backend B>
class FixedMemory {
 public:
  FixedMemory(const Request<B>& request, Bindings<B>& bindings, Backups<B>& backups)
      : bindings_(bindings),
        buffers_(bindings.buffers),
        map_(bindings),
        checkpoint_(backups),
        stream_(backups.stream()),
        scratch_(request.scratch),
        sees_uses_(request.function != nullptr) {
    require_distinct_names(request.buffers, "weights or states");
    for (const auto& [name, role, view] : request.buffers) {
      require_on_device(view, bindings_.device, text("'", name, "'"));
      add({name, role, view});
    }
    for (const View<B>& area : scratch_) {
      require_on_device(area, bindings_.device, "a scratch area");
      map_.add_area(area, Role::scratch);
    }
  }

  [[nodiscard]] Checkpoint<B>& checkpoint() noexcept { return checkpoint_; }

  // What the function is seen to do.

  /// An eager run is about to write to a tensor from outside, which may turn out to be a mistake.
  void before_write(Storage<B>& storage, Access access) {
    const typename Scope<B>::Suspended unobserved;
    const auto shared = StorageRef<B>::share(storage);
    if (access == Access::state_write) {  // the state of an executable that the function calls
      checkpoint_.claim(shared, true);
      checkpoint_.forget_lapsed(storage.range());
    }
    if (!is_memory(storage) || written_.contains(&storage)) return;
    for (const Range& gap : map_.undescribed(storage.range())) {
      checkpoint_.add_provisionally(shared, gap);
      written_.insert(&storage);
    }
  }

  /// A capture used these tensors from outside. A kernel may reach any part of each.
  void note_uses(const std::vector<StorageUse<B>>& uses) {
    for (const StorageUse<B>& use : uses) {  // first, since a borrow may lie within another use
      if (!use.storage->keeps_alive() && !map_.undescribed(use.storage->range()).empty())
        checkpoint_.renew(use.storage);
    }
    for (const StorageUse<B>& use : uses) {
      if (!is_memory(*use.storage)) {
        hold(use);
        continue;
      }
      add_undescribed(use);
      if (use.access == Access::read_constant || map_.overlaps_area(use.storage->range())) continue;
      const std::vector<std::uint32_t> touched = map_.overlapping(use.storage->range());
      refuse_write_to_weights(touched, use.access);
      // An executable lists all of its state, also what no node of this shape points to.
      if (use.access == Access::state_write) continue;
      for (const std::uint32_t buffer : touched) notes_[buffer].used_with = use.storage->range();
    }
  }

  // Where the graph's pointers lead.

  /// The buffer that holds an address, among those there are.
  std::optional<BufferOffset> find(Address address) { return pointed_at(map_.find(address)); }

  /// The buffer that a node's pointer leads into, which becomes one if need be. `describe()` names
  /// the node. A tensor of ours that the function is not seen to use is a weight: to write there,
  /// the function would have had to ask for its address.
  template <class Describe>
  std::optional<BufferOffset> resolve(Address address, Describe describe) {
    return resolve(address, describe, sees_uses_ ? Role::weight : Role::state);
  }

  /// Adds the memory that buffers hold pointers to, unless `is_transient(address)`.
  template <class IsTransient>
  void follow_pointers(IsTransient is_transient) {
    const auto follow = [&](const StoredWord& word) {
      // A function's state may still hold addresses from its eager runs.
      if (buffers_[word.holder].role == Role::weight || !sees_uses_)
        in_tables_.add({word.address, 1});
      if (is_transient(word.address)) return;
      // What may be data must not draw in other code's memory, which the proof would restore.
      if (word.reading != Reading::pointer && !allocator().find(word.address)) {
        find(word.address);
        return;
      }
      const auto describe = [&] { return "a pointer in " + buffers_[word.holder].label(); };
      resolve(word.address, describe, Role::state);
    };
    map_.walk([&](const View<B>& piece) { return checkpoint_.contents(piece); }, follow);
  }

  /// Whether a buffer holds a pointer into a range.
  [[nodiscard]] bool is_in_table(Range range) const { return in_tables_.overlaps(range); }

  /// Makes memory that cannot move a buffer, unless it lies in buffers already. Returns its place.
  BufferOffset keep(const View<B>& view) {
    map_.add_rest(view, Role::scratch);
    admit_new_buffers({});
    return *find(view.range().base);
  }

  [[nodiscard]] std::vector<Range> outside_buffers(Range range) const {
    return map_.outside_buffers(range);
  }

  /// The scratch that can move to the arena: what a graph `allocated`, and what was declared and
  /// has not become a buffer.
  [[nodiscard]] std::vector<Range> movable_scratch(std::vector<Range> allocated) const {
    for (const View<B>& area : scratch_) {
      for (const Range& gap : map_.outside_buffers(area.range())) allocated.push_back(gap);
    }
    return merged(std::move(allocated));
  }

  /// For scratch whose contents turn out to matter.
  void keep_scratch_as_state() {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].role != Role::scratch) continue;
      buffers_[i].role = Role::state;
      notes_[i].compared = false;
    }
  }

  /// A pointer that no relocation covers works here, where its memory stays put, but not once
  /// loaded.
  void refuse_saving_hidden_pointers() {
    RangeSet reached;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (notes_[i].pointed_at) reached.add(buffers_[i].range());
    }
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Notes& notes = notes_[i];
      if (notes.used_with.bytes == 0 || notes.pointed_at || reached.overlaps(notes.used_with))
        continue;
      bindings_.refuse_saving(text("the function uses ", buffers_[i].label(),
                                   " but no node holds its address as an aligned pointer"));
    }
  }

  // Trial runs.

  /// Has each run compare and restore the state that is known now.
  [[nodiscard]] SampleSetup<B> setup(const Signature& signature) const {
    SampleSetup<B> result{signature, stream_, checkpoint_};
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (buffer.role != Role::state) continue;
      if (notes_[i].restored) result.restored.push_back(buffer.view);
      if (notes_[i].compared) result.observed.push_back({buffer.label(), buffer.view});
    }
    return result;
  }

  /// Throws `CaptureError` if a run has changed a weight.
  void require_weights_unchanged() const {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const LiveBuffer<B>& buffer = buffers_[i];
      if (buffer.role == Role::weight && !notes_[i].constant &&
          checkpoint_.has_changed(buffer.view))
        refuse_write(buffer);
    }
  }

  void restore_state() const {
    restore([](Role role) { return role == Role::state; });
  }

  /// After a failure, which may have been a write to anything.
  void restore_all() const {
    restore([](Role /*role*/) { return true; });
    checkpoint_.restore_provisional();
  }

 private:
  /// What is known of a buffer only while its executable is being made.
  struct Notes {
    bool restored = true;   ///< Else it may be another thread's, which stale padding points at.
    bool compared = true;   ///< After each run, if it is state.
    bool constant = false;  ///< Nothing can write to it.
    bool pointed_at = false;
    Range used_with{};  ///< The storage through which the function used it, if it did.
  };

  static bool is_memory(const Storage<B>& storage) {
    return storage.range().bytes != 0 && storage.kind() != MemoryKind::pinned;
  }

  [[noreturn]] static void refuse_write(const LiveBuffer<B>& weight) {
    throw CaptureError(text("the function writes to ", weight.label(),
                            ", but weights are only read; declare it in the options' state"));
  }

  [[nodiscard]] Allocator<B>& allocator() const {
    return Context<B>::of(bindings_.device).allocator();
  }

  void add(LiveBuffer<B> buffer, const Notes& notes = {}) {
    map_.add(std::move(buffer));
    admit_new_buffers(notes);
  }

  /// Takes in the buffers that the map has gained.
  void admit_new_buffers(const Notes& notes) {
    while (notes_.size() < buffers_.size()) {
      const auto number = static_cast<std::uint32_t>(notes_.size());
      const LiveBuffer<B>& buffer = buffers_[number];
      require_on_device(buffer.view, bindings_.device, "a tensor that the function uses");
      if (notes.restored) checkpoint_.claim(buffer.view.storage, buffer.role != Role::weight);
      checkpoint_.add(buffer.view);
      notes_.push_back(notes);
      if (const MemoryKind kind = buffer.view.storage->kind(); kind != MemoryKind::device)
        bindings_.refuse_saving(text(buffer.label(), " lies in ", host_memory_name(kind)));
      if (holds_pointers(buffer)) map_.reach(number);
    }
  }

  void add_undescribed(const StorageUse<B>& use) {
    const Role role = use.access == Access::state_write ? Role::state : Role::weight;
    for (const Range& gap : map_.undescribed(use.storage->range())) {
      if (role == Role::weight && grow_weight_over(gap, use.storage)) continue;
      add({"", role, part(use.storage, gap, use.dtype)},
          {.constant = use.access == Access::read_constant});
    }
  }

  /// Grows the undeclared weight before a gap, for a borrow that is longer at each shape.
  bool grow_weight_over(Range gap, const StorageRef<B>& storage) {
    for (const std::uint32_t number : map_.overlapping({gap.base - 1, 1})) {
      LiveBuffer<B>& buffer = buffers_[number];
      if (!buffer.name.empty() || buffer.role != Role::weight ||
          !storage->range().contains(buffer.address) || gap.bytes % size_of(buffer.view.dtype) != 0)
        continue;
      checkpoint_.add(part(storage, gap));
      map_.grow(number, gap.bytes);
      if (storage->keeps_alive()) buffer.view.storage = storage;
      return true;
    }
    return false;
  }

  /// Comparing contents would not do, since a sample can hide a write, as zeros hide a product.
  void refuse_write_to_weights(const std::vector<std::uint32_t>& touched, Access access) const {
    const auto is_weight = [&](std::uint32_t i) { return buffers_[i].role == Role::weight; };
    if (touched.empty() || !std::ranges::all_of(touched, is_weight)) return;
    const LiveBuffer<B>& first = buffers_[touched.front()];
    if (access == Access::definite_write) refuse_write(first);
    if (access != Access::state_write) return;
    throw CaptureError(text("an executable that the function calls has ", first.label(),
                            " as state; declare it in the options' state, or, if nothing writes to "
                            "it, as a weight of that executable"));
  }

  void hold(const StorageUse<B>& use) {
    const auto [known, is_new] = held_.try_emplace(use.storage.get(), bindings_.held.size());
    if (is_new) bindings_.held.push_back({use.storage});
    if (!only_reads(use.access)) bindings_.held[known->second].access = Access::state_write;
  }

  std::optional<BufferOffset> pointed_at(std::optional<BufferOffset> place) {
    if (place) notes_[place->buffer].pointed_at = true;
    return place;
  }

  template <class Describe>
  std::optional<BufferOffset> resolve(Address address, Describe describe, Role tensor_role) {
    const auto [place, host_memory] = map_.resolve(address, tensor_role);
    if (host_memory)
      bindings_.refuse_saving(text(describe(), " points to ", host_memory_name(*host_memory)));
    if (notes_.size() < buffers_.size()) {
      const LiveBuffer<B>& found = buffers_.back();
      const bool ours = found.view.storage->keeps_alive();
      admit_new_buffers(found.role == Role::scratch ? Notes{}
                                                    : Notes{.restored = !(ours && sees_uses_),
                                                            .compared = !ours && sees_uses_});
    }
    return pointed_at(place);
  }

  template <class Wanted>
  void restore(Wanted wanted) const {
    for (std::size_t i = 0; i < notes_.size(); ++i) {
      if (notes_[i].restored && wanted(buffers_[i].role)) checkpoint_.restore(buffers_[i].view);
    }
  }

  Bindings<B>& bindings_;
  std::vector<LiveBuffer<B>>& buffers_;
  std::vector<Notes> notes_;  // for each buffer
  MemoryMap<B> map_;
  Checkpoint<B> checkpoint_;
  StreamState<B>& stream_;
  std::vector<View<B>> scratch_;
  bool sees_uses_;  // there is a function to watch, not only a graph
  std::unordered_set<const Storage<B>*>
      written_;  // with provisional backups, which keep them alive
  std::unordered_map<const Storage<B>*, std::size_t> held_;  // their places in `Bindings::held`
  RangeSet in_tables_;
};

}  // namespace reprise::detail
