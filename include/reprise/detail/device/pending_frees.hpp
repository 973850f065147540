#pragma once

#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/device/stream_state.hpp>

#include <algorithm>
#include <bit>
#include <list>
#include <memory>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Storage that has been freed while streams may still be working on it. Nothing here waits.
template <Backend B>
class PendingFrees {
 public:
  using Stream = StreamState<B>;
  using Owned = std::unique_ptr<Storage<B>>;

  /// Returns whether to call `take_finished` now, which walks all entries. If a stream is busy and
  /// there are 64 or more, that is only when their number reaches a power of two. Otherwise freeing
  /// many tensors would take quadratic time.
  bool add(Owned storage, const std::vector<typename Stream::Ptr>& streams) {
    Entry& entry = entries_.emplace_back(Entry{std::move(storage)});
    for (const auto& stream : streams) entry.marks.push_back({stream});
    for (Mark& mark : entry.marks) place(mark);
    const auto is_placed = [](const Mark& mark) { return static_cast<bool>(mark.event); };
    return entries_.size() < 64 || std::has_single_bit(entries_.size()) ||
           std::ranges::none_of(entry.marks, is_placed);
  }

  /// Removes and returns the storage that its streams are done with.
  std::vector<Owned> take_finished() {
    // Every query comes first: if one throws, no owner may be dropped under the caller's lock.
    std::vector<const Stream*> busy;  // a busy stream's later marks need no query
    for (Entry& entry : entries_) {
      entry.marks.remove_if([&](Mark& mark) {
        if (std::ranges::count(busy, mark.stream.get()) != 0) return false;
        if (passed(mark)) return true;
        busy.push_back(mark.stream.get());
        return false;
      });
    }
    std::vector<Owned> finished;
    entries_.remove_if([&](Entry& entry) {
      if (entry.marks.empty()) finished.push_back(std::move(entry.storage));
      return entry.marks.empty();
    });
    return finished;
  }

  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

 private:
  /// A point in a stream after its last work on the storage.
  struct Mark {
    typename Stream::Ptr stream;
    UniqueEvent<B> event{};
  };
  struct Entry {
    Owned storage;
    std::list<Mark> marks{};  // a list stays valid if a query throws in `remove_if`
  };

  /// Records the mark's event. It records none if the stream is idle, is being captured, or may
  /// have lost its handle; `passed` then tries again.
  static void place(Mark& mark) {
    Stream& stream = *mark.stream;
    const auto usable = stream.lock_handle();
    if (!usable || B::is_capturing(stream.handle()) || B::query(stream.handle())) return;
    UniqueEvent<B> event(B::create_event(stream.device(), EventFlags::none));
    B::record(event.get(), stream.handle());
    mark.event = std::move(event);
  }

  static bool passed(Mark& mark) {
    if (mark.event) return B::query(mark.event.get());
    if (mark.stream->idle()) return true;
    place(mark);
    return false;
  }

  std::list<Entry> entries_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
