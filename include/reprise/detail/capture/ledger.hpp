#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/capture/snapshots.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/program/buffers.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/proof/claims.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// A program's buffers while it is being made, with what each held at first, so that trial runs
/// can be checked and leave no trace.
template <Backend B>
class Ledger {
 public:
  struct Entry {
    Buffer buffer;
    Bytes initial;
    bool restorable = true;
    bool trusted = false;  ///< Never to change.
    bool compared = true;  ///< After each run, if it is state.
    bool pointed_at = false;
    Range used_with{};  ///< The storage through which the function used it, if it did.

    [[nodiscard]] Range range() const { return {buffer.address, buffer.bytes()}; }
  };

  Ledger(Bindings<B>& bindings, StreamState<B>& stream) : bindings_(bindings), stream_(stream) {}

  /// For `Bindings::buffers`.
  [[nodiscard]] std::span<Entry> entries() noexcept { return entries_; }

  [[nodiscard]] Snapshots<B>& snapshots() noexcept { return snapshots_; }

  [[nodiscard]] std::vector<Buffer> buffers() const {
    std::vector<Buffer> buffers;
    buffers.reserve(entries_.size());
    for (const Entry& entry : entries_) buffers.push_back(entry.buffer);
    return buffers;
  }

  [[nodiscard]] std::vector<Range> ranges() const {
    std::vector<Range> all;
    all.reserve(entries_.size());
    for (const Entry& entry : entries_) all.push_back(entry.range());
    return all;
  }

  Entry& add(const std::string& name, Role role, View<B> view, bool restorable = true) {
    require_on_device(view, bindings_.device, "a tensor that the function uses");
    if (restorable) claims_.add(view.storage, role != Role::weight);
    entries_.push_back({{name, role, view.dtype, view.shape, address_of(view.data)},
                        snapshots_.take_first_contents(view),
                        restorable});
    if (const MemoryKind kind = view.storage->kind(); kind != MemoryKind::device) {
      bindings_.refuse_saving(
          text(label(entries_.back().buffer), " lies in ", host_memory_name(kind)));
    }
    bindings_.buffers.push_back(std::move(view));
    return entries_.back();
  }

  /// Grows the undeclared weight before a gap over it, for a borrow that is longer at each shape.
  bool extend(const StorageRef<B>& storage, Range gap) {
    const auto entry = std::ranges::find_if(entries_, [&](const Entry& e) {
      return e.buffer.name.empty() && e.buffer.role == Role::weight &&
             e.range().end() == gap.base && storage->range().contains(e.buffer.address) &&
             gap.bytes % size_of(e.buffer.dtype) == 0;
    });
    if (entry == entries_.end()) return false;
    const Bytes more = snapshots_.take_first_contents(part(storage, gap));
    entry->initial.insert(entry->initial.end(), more.begin(), more.end());
    entry->buffer.shape = {entry->initial.size() / size_of(entry->buffer.dtype)};
    View<B>& view = bindings_.buffers[static_cast<std::size_t>(entry - entries_.begin())];
    view.shape = entry->buffer.shape;
    if (storage->keeps_alive()) view.storage = storage;
    return true;
  }

  /// Comes before an executable that the function calls writes to its state.
  void claim_state(const StorageRef<B>& storage) {
    claims_.add(storage, true);
    snapshots_.forget_lapsed(storage->range());  // which state must never start from
  }

  /// Adds what each state holds now.
  void report_state(std::vector<Result>& results) const {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Buffer& buffer = entries_[i].buffer;
      if (buffer.role == Role::state && entries_[i].compared)
        results.push_back({label(buffer), buffer.dtype, read(i)});
    }
  }

  /// Throws `CaptureError` if a run has changed a weight.
  void require_weights_unchanged() const {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (entry.buffer.role == Role::weight && !entry.trusted && read(i) != entry.initial)
        refuse_write(entry);
    }
  }

  void restore_state() const { restore(Role::state); }

  /// After a failure, which may have been a write to anything.
  void restore_all() const {
    restore(Role::weight);
    restore(Role::state);
    restore(Role::scratch);
    snapshots_.restore([this](const View<B>& view, const Bytes& first) { put_back(view, first); });
  }

  [[noreturn]] static void refuse_write(const Entry& entry) {
    throw CaptureError(text("the function writes to ", label(entry.buffer),
                            ", but weights are only read; declare it in the options' state"));
  }

 private:
  [[nodiscard]] Bytes read(std::size_t entry) const {
    return contents_of(bindings_.buffers[entry], stream_);
  }

  void restore(Role role) const {
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (entry.buffer.role != role || !entry.restorable) continue;
      put_back(bindings_.buffers[i], entry.initial);
    }
  }

  /// Memory that has not changed is not written.
  void put_back(const View<B>& view, const Bytes& initial) const {
    if (contents_of(view, stream_) == initial) return;
    view.upload(initial, stream_);
    B::synchronize(stream_.handle());
  }

  Bindings<B>& bindings_;
  StreamState<B>& stream_;
  Claims<B> claims_;
  std::vector<Entry> entries_;
  Snapshots<B> snapshots_{claims_, stream_};
};

}  // namespace reprise::detail
