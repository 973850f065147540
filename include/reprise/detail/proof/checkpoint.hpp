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

namespace reprise::inline REPRISE_ABI::detail {

/// What some memory held before trial runs, so that they can be checked and leave no trace. Each
/// address is backed up once, however many views cover it.
template <Backend B>
class Checkpoint {
 public:
  /// Memory under one of `claims` is restored only if nobody else can have changed it.
  explicit Checkpoint(Backups<B>& backups, Claims<B>* claims = nullptr)
      : backups_(backups), stream_(backups.stream()), claims_(claims) {}

  /// Backs up what `view` holds now. The functions below need all of their view to have been added.
  void add(const View<B>& view) {
    for (const Range& gap : covered_.gaps_in(view.range())) {
      by_end_.emplace(gap.end(), backups_.take(part(view.storage, gap)));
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
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      if (same_contents(live, backup, stream_)) return;
      if (claims_ != nullptr) claims_->require_own_change(live.storage);
      copy_and_wait(live, backup, stream_);
    });
  }

  /// Takes what `view` holds now for what it held at first.
  void update(const View<B>& view) const {
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      copy_and_wait(backup, live, stream_);
    });
  }

  /// Writes what `view` held when it was backed up to a `target` of its size.
  void copy_to(const View<B>& target, const View<B>& view) const {
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      const Range offsets{live.range().base - view.range().base, live.bytes()};
      copy_and_wait(part(target, offsets), backup, stream_);
    });
  }

  /// What `view` held when it was backed up.
  [[nodiscard]] Bytes contents(const View<B>& view) const {
    Bytes bytes(view.bytes());
    for_each_part(view, [&](const View<B>& live, const View<B>& backup) {
      backup.download(bytes.data() + (live.data - view.data), stream_);
    });
    return bytes;
  }

 private:
  /// Calls `visit(live, backup)` for each part of `view` that one backup covers. Memory that its
  /// owner has freed is passed over.
  template <class Visit>
  void for_each_part(const View<B>& view, Visit visit) const {
    if (view.storage->is_gone()) return;
    const Range range = view.range();
    for (Address at = range.base; at < range.end();) {
      const auto& [end, backup] = *by_end_.upper_bound(at);
      const Range whole{end - backup.bytes(), backup.bytes()};
      const Range shared = intersection(range, whole);
      visit(part(view.storage, shared),
            part(backup, Range{shared.base - whole.base, shared.bytes}));
      at = end;
    }
  }

  Backups<B>& backups_;
  StreamState<B>& stream_;
  Claims<B>* claims_;
  RangeSet covered_;
  std::map<Address, View<B>> by_end_;  // disjoint backups, by the end of what they stand for
};

}  // namespace reprise::inline REPRISE_ABI::detail
