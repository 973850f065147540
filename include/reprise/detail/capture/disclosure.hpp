#pragma once

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Decides how much of each undeclared buffer a file may hold. The function's tensors count to the
/// bounds of their views. A pointer to anything else says nothing of how far its data goes.
class Disclosure {
 public:
  void note_use(const Touch& touch) {
    (touch.origin == Origin::withheld     ? withheld_
     : touch.origin == Origin::undeclared ? requested_
                                          : used_)
        .add(touch.range);
    if (touch.origin == Origin::library) library_.add(touch.range);
  }

  /// Something points to an address in a buffer. A tensor's end need not be the start of more.
  void note_pointer(Address address, bool in_tensor) {
    if (!is_described(address) && !(in_tensor && used_.contains(address - 1)))
      strays_.add({address, 1});
  }

  /// Sets the origin and the withheld parts of a buffer with no name.
  template <Backend B>
  void decide(LiveBuffer<B>& buffer) const {
    const Range range = buffer.range();
    const auto is_stray = [&](const Range& each) { return !is_described(each.base); };
    const bool whole = buffer.origin == Origin::library || !buffer.variable.empty() ||
                       std::ranges::any_of(strays_.parts_in(range), is_stray);
    if (!whole) {
      buffer.origin = library_.overlaps(range) ? Origin::library : Origin::declared;
    } else if (buffer.origin == Origin::declared && buffer.variable.empty()) {
      buffer.origin = Origin::undeclared;
    }
    if (requested_.overlaps(range)) buffer.origin = Origin::undeclared;

    std::vector<Range> hidden = withheld_.parts_in(range);
    if (!whole) {
      for (const Range& gap : used_.gaps_in(range)) {
        for (const Range& rest : requested_.gaps_in(gap)) hidden.push_back(rest);
      }
    }
    buffer.withheld = merged(std::move(hidden), 1);
    if (buffer.withheld == std::vector{range}) buffer.origin = Origin::declared;
  }

 private:
  [[nodiscard]] bool is_described(Address address) const {
    return used_.contains(address) || withheld_.contains(address) || requested_.contains(address);
  }

  RangeSet used_;
  RangeSet library_;    // within `used_`
  RangeSet requested_;  // used, but saved only on request
  RangeSet withheld_;
  RangeSet strays_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
