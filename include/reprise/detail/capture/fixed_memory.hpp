#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/custody.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/disclosure.hpp>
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
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
void require_on_device(const View<B>& view, int device, const std::string& what) {
  if (view.device() == device) return;
  throw ArgumentError(text(what, " is on ", B::name, ':', view.device(),
                           ", but the executable is made for ", B::name, ':', device,
                           "; copy it there"));
}

/// The memory that a function uses and that outlives its runs: weights and state, declared or
/// found. This decides the role of each buffer. Whatever a graph may write is state, unless it was
/// declared a weight, or is reached only through const access.
template <Backend B>
class FixedMemory {
 public:
  FixedMemory(const Request<B>& request, Bindings<B>& bindings, Backups<B>& backups)
      : bindings_(bindings),
        buffers_(bindings.buffers),
        map_(bindings),
        custody_(bindings, backups),
        scratch_(request.scratch),
        trusts_kernels_(request.writes_no_variables) {
    require_distinct_names(request.buffers, "weights or states");
    for (const auto& [name, role, view] : request.buffers) {
      require_on_device(view, bindings_.device, text("'", name, "'"));
      add({name, role, view});
      declared_.add(view.range());
      disclosure_.note_use(Touch{view.range()});
    }
    for (const View<B>& area : scratch_) {
      require_on_device(area, bindings_.device, "a scratch area");
      map_.add_area(area, Role::scratch);
      declared_.add(area.range());
    }
  }

  [[nodiscard]] Custody<B>& custody() noexcept { return custody_; }
  [[nodiscard]] Disclosure& disclosure() noexcept { return disclosure_; }

  /// Says whether what is found from now on may have been used by a run already.
  void set_late(bool late) noexcept { late_ = late; }

  // What the function is seen to do.

  /// A run is about to write to a tensor from outside, which no capture may have shown yet.
  void before_write(const StorageUse<B>& use) {
    const typename Scope<B>::Suspended unobserved;
    if (use.touch.access == Access::state_write) {  // of an executable that the function calls
      const bool late = std::exchange(late_, false);
      note_uses({use});
      late_ = late;
    }
    for (const Range& gap : map_.outside_buffers(use.touch.range))
      custody_.before_unprotected_write(part(use.storage, gap), true);
  }

  /// The same for a pointer in a graph that is about to run.
  void before_use(Address address) {
    if (map_.find(address) || declared_.contains(address)) return;
    const StorageRef<B> storage = storage_at<B>(bindings_.device, address);
    if (!storage || storage->kind() == MemoryKind::pinned) return;
    for (const Range& gap : map_.undescribed(storage->range()))
      custody_.before_unprotected_write(part(storage, gap), false);
  }

  /// A capture used these tensors from outside.
  void note_uses(const std::vector<StorageUse<B>>& uses) {
    for (const StorageUse<B>& use : uses) {
      const Touch& touch = use.touch;
      if (use.storage->range().bytes == 0 || use.storage->kind() == MemoryKind::pinned) {
        hold(use);
        continue;
      }
      disclosure_.note_use(touch);
      if (!map_.undescribed(touch.range).empty()) add_undescribed(use);
      const std::vector<std::uint32_t> touched = map_.overlapping(touch.range);
      if (touch.access > Access::write) refuse_write_to_weights(touched, touch.access);
      for (const std::uint32_t buffer : touched) {
        if (touch.access == Access::read_constant) notes_[buffer].constant = true;
        if (!only_reads(touch.access)) may_be_written(buffer, touch.access > Access::write);
        // An executable lists all of its memory, also what no node of this shape points to.
        const bool listed =
            touch.access == Access::read_constant || touch.access == Access::state_write;
        if (!listed && !map_.overlaps_area(touch.range))
          notes_[buffer].used_with = use.storage->range();
      }
    }
  }

  /// Takes in the kernels that the bindings have gained, and the variables that they name.
  void note_kernels() {
    const auto added = std::span<const KernelHandle>(bindings_.kernels).subspan(parameters_.size());
    if (added.empty()) return;
    for (const KernelHandle kernel : added) parameters_.push_back(B::Graphs::parameters_of(kernel));
    const NamedVariables named = B::Graphs::variables_named_by(added);
    if (!named.complete && !std::exchange(trusts_kernels_, true)) bindings_.take_turns();
    for (const NamedVariable& variable : named.variables) add_variable(variable);
  }

  /// For `Trace::parameters`.
  [[nodiscard]] const std::vector<std::vector<Range>>& parameters() const noexcept {
    return parameters_;
  }

  // Where the graph's pointers lead.

  /// The buffer that holds an address, among those there are.
  std::optional<BufferOffset> find(Address address) {
    const std::optional<BufferOffset> place = map_.find(address);
    if (place) notes_[place->buffer].pointed_at = true;
    return place;
  }

  /// What holds a pointer.
  struct Holder {
    std::function<std::string()> describe;
    Effect effect = Effect::unknown;
    std::optional<std::uint32_t> node{};  ///< None for a table.
    std::uint64_t reach = 0;              ///< How many bytes it works on, if that is known.
    bool in_body = false;                 ///< Of a loop or a branch, which no trial may run.
  };

  /// The buffer that a pointer leads into, which becomes one if need be.
  std::optional<BufferOffset> resolve(Address address, const Holder& holder) {
    const auto [place, host_memory] = map_.resolve(address);
    if (host_memory)
      bindings_.refuse_saving(
          text(holder.describe(), " points to ", host_memory_name(*host_memory)));
    if (host_memory == MemoryKind::pinned) watch_pinned(address, holder);
    admit_new_buffers();
    if (!place) return place;

    LiveBuffer<B>& buffer = buffers_[place->buffer];
    Notes& notes = notes_[place->buffer];
    if (!std::exchange(notes.pointed_at, true) && buffer.name.empty())
      buffer.reached_by = holder.describe();
    const bool in_tensor = buffer.view.storage->keeps_alive();
    // A pointer that was taken earlier stands for the view that it came from.
    if (in_tensor && buffer.shared && buffer.view.storage->is_exposed_only_whole() &&
        !may_be_an_end(address, holder))
      disclosure_.note_use(Touch{buffer.view.storage->range()});
    disclosure_.note_pointer(address, in_tensor);
    notes.last_node = holder.node;
    // A trial would show a write through a pointer that was taken earlier, but only if it ran.
    const bool may_go_unseen = holder.in_body && buffer.view.storage->is_exposed();
    const bool seen_const =
        holder.node && holder.effect != Effect::write && buffer.variable.empty() && !may_go_unseen;
    if (!seen_const && holder.effect != Effect::read) may_be_written(place->buffer, false);
    return place;
  }

  /// Adds the memory that buffers hold pointers to, unless `is_transient(address)`.
  template <class IsTransient>
  void follow_pointers(IsTransient is_transient) {
    const auto follow = [&](const StoredWord& word) {
      const bool is_pointer = word.reading == Reading::pointer;
      in_tables_.add({word.address, 1});
      if (is_transient(word.address)) return;
      // What may be data must not draw in other code's memory.
      const bool in_raw_bytes =
          word.reading == Reading::two_numbers || word.reading == Reading::declared_bytes;
      if (is_pointer || (in_raw_bytes ? allocator().find(word.address).has_value()
                                      : map_.resembles_pointer(word))) {
        resolve(word.address, {[&] { return "a pointer in " + buffers_[word.holder].label(); }});
      } else if (in_raw_bytes) {
        find(word.address);
      }
    };
    map_.walk([&](const View<B>& piece) { return custody_.checkpoint().contents(piece); }, follow);
  }

  /// Whether a buffer holds a pointer into a range.
  [[nodiscard]] bool is_in_table(Range range) const { return in_tables_.overlaps(range); }

  /// Makes memory that cannot move a buffer, unless it lies in buffers already. Returns its place.
  BufferOffset keep(const View<B>& view) {
    map_.add_rest(view, Role::scratch);
    admit_new_buffers();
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
    for (LiveBuffer<B>& buffer : buffers_) {
      if (buffer.role != Role::scratch) continue;
      buffer.role = Role::state;
      buffer.reached_by =
          "the graph, whose result depends on what its scratch holds, so that it must be state,";
      disclosure_.note_use({.range = buffer.range(), .origin = Origin::undeclared});
    }
  }

  /// Settles what a file may hold. A pointer that no relocation covers works here, where its memory
  /// stays put, but not once loaded.
  void finish() {
    RangeSet reached;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (notes_[i].pointed_at || !buffers_[i].variable.empty()) reached.add(buffers_[i].range());
      if (buffers_[i].name.empty() && buffers_[i].role != Role::scratch)
        disclosure_.decide(buffers_[i]);
    }
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (notes_[i].used_with.bytes == 0 || reached.overlaps(notes_[i].used_with)) continue;
      bindings_.refuse_saving(text("the function uses ", buffers_[i].label(),
                                   " but no node holds its address as an aligned pointer"));
    }
  }

 private:
  /// What is known of a buffer only while its executable is being made.
  struct Notes {
    bool constant = false;  ///< It is host data, or a weight of an executable that is called.
    bool pointed_at = false;
    std::optional<std::uint32_t> last_node{};  ///< The last that was seen to point there.
    Range used_with{};  ///< The storage through which the function used it, if it did.
  };

  [[nodiscard]] Allocator<B>& allocator() const {
    return Context<B>::of(bindings_.device).allocator();
  }

  void add(LiveBuffer<B> buffer) {
    map_.add(std::move(buffer));
    admit_new_buffers();
  }

  /// Takes in the buffers that the map has gained.
  void admit_new_buffers() {
    while (notes_.size() < buffers_.size()) {
      const auto number = static_cast<std::uint32_t>(notes_.size());
      const LiveBuffer<B>& buffer = buffers_[number];
      require_on_device(buffer.view, bindings_.device, "a tensor that the function uses");
      custody_.admit(late_ && buffer.role != Role::scratch);
      notes_.emplace_back();
      if (const MemoryKind kind = buffer.view.storage->kind(); kind != MemoryKind::device)
        bindings_.refuse_saving(text(buffer.label(), " lies in ", host_memory_name(kind)));
      if (reading_of(buffer)) map_.reach(number);
    }
  }

  /// A buffer covers all of the storage, so that views which vary with the shape share one.
  void add_undescribed(const StorageUse<B>& use) {
    const bool shared = use.touch.origin == Origin::undeclared && !use.storage->keeps_alive();
    for (const Range& gap : map_.undescribed(use.storage->range())) {
      if (grow_over(gap, use.storage)) continue;
      add({.name = "",
           .role = Role::weight,
           .view = part(use.storage, gap, use.touch.dtype),
           .shared = shared});
    }
  }

  /// Grows the undeclared buffer before a gap, for a borrow that is longer at each shape.
  bool grow_over(Range gap, const StorageRef<B>& storage) {
    for (const std::uint32_t number : map_.overlapping({gap.base - 1, 1})) {
      LiveBuffer<B>& buffer = buffers_[number];
      if (!buffer.name.empty() || buffer.role == Role::scratch ||
          !storage->range().contains(buffer.address) || gap.bytes % size_of(buffer.view.dtype) != 0)
        continue;
      custody_.checkpoint().add(part(storage, gap));
      map_.grow(number, gap.bytes);
      if (storage->keeps_alive()) buffer.view.storage = storage;
      return true;
    }
    return false;
  }

  /// Kernels reach it by name, so it stays where it is even if it was declared as scratch.
  void add_variable(const NamedVariable& variable) {
    const StorageRef<B> storage = allocator().wrap(variable.range, MemoryKind::device, nullptr);
    for (const Range& gap : map_.outside_buffers(variable.range)) {
      const Role role = map_.overlaps_area(gap) ? Role::scratch
                        : variable.constant     ? Role::weight
                                                : Role::state;
      add({.name = "",
           .role = role,
           .view = part(storage, gap),
           .variable = variable.name,
           .origin = variable.origin,
           .reached_by = "a kernel that may read it"});
    }
  }

  /// An undeclared weight becomes state.
  void may_be_written(std::uint32_t number, bool definitely) {
    LiveBuffer<B>& buffer = buffers_[number];
    if (!buffer.name.empty() || buffer.role == Role::scratch ||
        (notes_[number].constant && !definitely))
      return;
    buffer.role = Role::state;
    if (!definitely || buffer.shared) return;
    custody_.claim(buffer.view.storage, true);
    custody_.require_found_in_time(number);
  }

  /// Whether a node's pointer to the start of one tensor may be the end of the one before.
  [[nodiscard]] bool may_be_an_end(Address address, const Holder& holder) const {
    const std::optional<BufferOffset> before = map_.find(address - 1);
    return holder.node && holder.effect == Effect::unknown && before &&
           notes_[before->buffer].last_node == holder.node;
  }

  /// Comparing contents would not do, since a sample can hide a write, as zeros hide a product.
  void refuse_write_to_weights(const std::vector<std::uint32_t>& touched, Access access) const {
    const auto is_weight = [&](std::uint32_t i) {
      return buffers_[i].role == Role::weight && !buffers_[i].name.empty();
    };
    const auto is_state = [&](std::uint32_t i) {
      return buffers_[i].role == Role::state && !buffers_[i].name.empty();
    };
    const auto weight = std::ranges::find_if(touched, is_weight);
    if (weight == touched.end() || std::ranges::any_of(touched, is_state)) return;
    if (access == Access::definite_write) Custody<B>::refuse_write(buffers_[*weight]);
    throw CaptureError(text("an executable that the function calls has ", buffers_[*weight].label(),
                            " as state; declare it in the options' state, or, if nothing writes to "
                            "it, as a weight of that executable"));
  }

  void hold(const StorageUse<B>& use) {
    const auto [known, is_new] = held_.try_emplace(use.storage.get(), bindings_.held.size());
    if (is_new) bindings_.held.push_back({use.storage});
    if (!only_reads(use.touch.access))
      bindings_.held[known->second].touch.access = Access::state_write;
    custody_.watch(part(use.storage, use.touch.range));
  }

  /// A kernel is taken to use the first page, since the rest may be anyone's.
  void watch_pinned(Address address, const Holder& holder) {
    constexpr std::uint64_t page = 4096;
    const StorageRef<B> storage = storage_at<B>(bindings_.device, address);
    if (!storage->range().contains(address)) return;
    const Range used{address, holder.reach != 0 ? holder.reach : page};
    custody_.watch(part(storage, intersection(storage->range(), used)));
  }

  Bindings<B>& bindings_;
  std::vector<LiveBuffer<B>>& buffers_;
  std::vector<Notes> notes_;  // for each buffer
  MemoryMap<B> map_;
  Custody<B> custody_;
  Disclosure disclosure_;
  std::vector<View<B>> scratch_;
  RangeSet declared_;
  bool trusts_kernels_;  // to write no variable, or calls take turns already
  bool late_ = false;
  std::vector<std::vector<Range>> parameters_;               // of each kernel
  std::unordered_map<const Storage<B>*, std::size_t> held_;  // their places in `Bindings::held`
  RangeSet in_tables_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
