#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/proof/backups.hpp>
#include <reprise/detail/proof/claims.hpp>
#include <reprise/detail/proof/contents.hpp>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace reprise::detail {

/// What some memory held before trial runs, so that they can be checked and leave no trace. Each
/// address is backed up once, however many views cover it.
///
/// A provisional backup is of memory that a run is about to write, and whose place in the
/// executable is not known yet. That may be a borrow with no owner, and once such a borrow is
/// dropped, its memory may be someone else's. The backup has then lapsed, and is not restored.
template <Backend B>
class Checkpoint {
 public:
  explicit Checkpoint(Backups<B>& backups) : backups_(backups), stream_(backups.stream()) {}

  /// Backs up what `view` holds now, or held when a provisional backup of it was taken. The
  /// functions that take a view below need all of it to have been added.
  void add(const View<B>& view) {
    for (const Range& gap : covered_.gaps_in(view.range())) {
      by_end_.emplace(gap.end(), first_contents(part(view.storage, gap)));
      covered_.add(gap);
    }
  }

  [[nodiscard]] bool has_changed(const View<B>& view) const {
    bool changed = false;
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      changed = changed || !same_contents(live, backup, stream_);
    });
    return changed;
  }

  /// Memory that has not changed is not written.
  void restore(const View<B>& view) const {
    for_each_part(view,
                  [&](const View<B>& live, const View<B>& backup) { put_back(live, backup); });
  }

  /// What `view` held when it was backed up.
  [[nodiscard]] Bytes contents(const View<B>& view) const {
    Bytes bytes(view.bytes());
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      backup.download(bytes.data() + (live.data - view.data), stream_);
    });
    return bytes;
  }

  /// Keeps executables from changing a storage while this lives; see `Claims`.
  void claim(const StorageRef<B>& storage, bool exclusive) { claims_.add(storage, exclusive); }

  /// Comes before a write to `range`, which is a part of `storage` that has not been added.
  void add_provisionally(const StorageRef<B>& storage, Range range) {
    claim(storage, false);
    const std::vector<Provisional*> near = provisional_over(range);
    const auto same = std::ranges::find(near.rbegin(), near.rend(), range, &Provisional::range);
    if (same != near.rend() && !((*same)->has_lapsed() && storage->keeps_alive())) {
      (*same)->holders.insert(storage.get());
      return;
    }
    View<B> backup = backups_.take(part(storage, range));
    index_.add(range, static_cast<std::uint32_t>(provisional_.size()));
    provisional_.push_back({range, std::move(backup), {storage.get()}});
  }

  /// Takes a borrow with no owner for the same memory as earlier borrows of exactly its range, as
  /// when a function makes one at each run. Their backups count again.
  void renew(const StorageRef<B>& borrow) {
    const auto alike = [&](const Storage<B>* holder) { return holder->range() == borrow->range(); };
    for (Provisional* each : provisional_over(borrow->range())) {
      if (std::ranges::none_of(each->holders, alike)) continue;
      claim(borrow, false);
      each->holders.insert(borrow.get());
    }
  }

  void forget_lapsed(Range range) {
    for (Provisional* each : provisional_over(range)) {
      if (each->has_lapsed()) *each = {};
    }
  }

  /// Newest first, so that where two overlap, the older contents stay.
  void restore_provisional() const {
    for (auto each = provisional_.rbegin(); each != provisional_.rend(); ++each) {
      if (Storage<B>* holder = each->live_holder())
        put_back(part(StorageRef<B>::share(*holder), each->range), each->backup);
    }
  }

 private:
  /// One that is forgotten is empty.
  struct Provisional {
    Range range{};
    View<B> backup{};
    std::set<Storage<B>*> holders{};  ///< The claim on each is one of its references.

    [[nodiscard]] Storage<B>* live_holder() const {
      const auto live = std::ranges::find_if(
          holders, [](const Storage<B>* s) { return s->keeps_alive() || s->references() > 1; });
      return live == holders.end() ? nullptr : *live;
    }
    [[nodiscard]] bool has_lapsed() const { return live_holder() == nullptr; }
  };

  /// Oldest first.
  std::vector<Provisional*> provisional_over(Range range) {
    std::vector<Provisional*> found;
    for (const std::uint32_t i : index_.overlapping(range)) {
      if (provisional_[i].backup.storage) found.push_back(&provisional_[i]);
    }
    return found;
  }

  /// The part of a backup of `whole` that stands for `range`.
  static View<B> backup_part(const View<B>& backup, Range whole, Range range) {
    return part(backup, {range.base - whole.base, range.bytes});
  }

  View<B> first_contents(const View<B>& view) {
    const Range range = view.range();
    forget_lapsed(range);
    const std::vector<Provisional*> earlier = provisional_over(range);
    if (earlier.size() == 1 && earlier[0]->range == range)
      return std::exchange(*earlier[0], {}).backup;

    View<B> backup = backups_.take(view);
    for (auto each = earlier.rbegin(); each != earlier.rend(); ++each) {
      const Range shared = intersection(range, (*each)->range);
      copy_and_wait(backup_part(backup, range, shared),
                    backup_part((*each)->backup, (*each)->range, shared), stream_);
    }
    return backup;
  }

  /// Calls `visit(live, backup)` for each part of `view` that one backup covers.
  template <class Visit>
  void for_each_part(const View<B>& view, Visit visit) const {
    const Range range = view.range();
    for (Address at = range.base; at < range.end();) {
      const auto& [end, backup] = *by_end_.upper_bound(at);
      const Range whole{end - backup.bytes(), backup.bytes()};
      const Range shared = intersection(range, whole);
      visit(part(view.storage, shared), backup_part(backup, whole, shared));
      at = end;
    }
  }

  void put_back(const View<B>& live, const View<B>& backup) const {
    if (!same_contents(live, backup, stream_)) copy_and_wait(live, backup, stream_);
  }

  Backups<B>& backups_;
  StreamState<B>& stream_;
  Claims<B> claims_;
  RangeSet covered_;
  std::map<Address, View<B>> by_end_;  // disjoint backups, by the end of what they stand for
  std::vector<Provisional> provisional_;
  RangeIndex index_;  // of `provisional_`
};

}  // namespace reprise::detail
