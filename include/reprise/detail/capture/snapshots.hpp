#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/proof/claims.hpp>
#include <reprise/detail/proof/contents.hpp>

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

namespace reprise::detail {

/// What memory held before an eager run could write to it, kept until it becomes a buffer.
///
/// Once a borrow with no owner is dropped, its memory may be another's. Its snapshot then counts
/// again only for a borrow with no owner of the same range, such as one made at each run.
template <Backend B>
class Snapshots {
 public:
  Snapshots(Claims<B>& claims, StreamState<B>& stream) : claims_(claims), stream_(stream) {}

  /// Comes before a write to a part of `storage`.
  void remember(const StorageRef<B>& storage, Range range) {
    claims_.add(storage, false);
    auto known = std::ranges::find(all_, range, &Snapshot::range);
    if (known == all_.end() || (known->lapsed() && storage->keeps_alive()))
      known = all_.insert(all_.begin(), {range, contents_of(part(storage, range), stream_), {}});
    known->holders.insert(storage.get());
  }

  /// A capture uses `borrow`, which has no owner.
  void renew(const StorageRef<B>& borrow) {
    const auto alike = [&](const Storage<B>* holder) { return holder->range() == borrow->range(); };
    for (Snapshot& snapshot : all_) {
      if (!snapshot.range.overlaps(borrow->range())) continue;
      if (std::ranges::none_of(snapshot.holders, alike)) continue;
      claims_.add(borrow, false);
      snapshot.holders.insert(borrow.get());
    }
  }

  void forget_lapsed(Range range) {
    std::erase_if(all_, [&](const Snapshot& s) { return s.range.overlaps(range) && s.lapsed(); });
  }

  /// What a view held before the function wrote to it, which may have been through other views.
  Bytes take_first_contents(const View<B>& view) {
    const Range range = view.range();
    forget_lapsed(range);
    const auto overlaps = [&](const Snapshot& s) { return s.range.overlaps(range); };
    const auto same = std::ranges::find(all_, range, &Snapshot::range);
    if (same != all_.end() && std::ranges::count_if(all_, overlaps) == 1) {
      Bytes contents = std::move(same->contents);
      all_.erase(same);
      return contents;
    }
    Bytes contents = contents_of(view, stream_);
    for (const Snapshot& older : all_) {
      if (!overlaps(older)) continue;
      const Address from = std::max(older.range.base, range.base);
      std::copy_n(&older.contents[from - older.range.base],
                  std::min(older.range.end(), range.end()) - from, &contents[from - range.base]);
    }
    return contents;
  }

  /// Calls `put_back(view, contents)` for each snapshot that has not lapsed.
  template <class PutBack>
  void restore(PutBack put_back) const {
    for (const Snapshot& snapshot : all_) {
      if (Storage<B>* holder = snapshot.live_holder())
        put_back(part(StorageRef<B>::share(*holder), snapshot.range), snapshot.contents);
    }
  }

 private:
  struct Snapshot {
    Range range;
    Bytes contents;
    std::set<Storage<B>*> holders;  ///< Each has a claim, which is one of its references.

    [[nodiscard]] Storage<B>* live_holder() const {
      const auto live = std::ranges::find_if(
          holders, [](const Storage<B>* s) { return s->keeps_alive() || s->references() > 1; });
      return live == holders.end() ? nullptr : *live;
    }

    [[nodiscard]] bool lapsed() const { return live_holder() == nullptr; }
  };

  Claims<B>& claims_;
  StreamState<B>& stream_;
  std::deque<Snapshot> all_;  // newest first, so that where two overlap the older is applied last
};

}  // namespace reprise::detail
