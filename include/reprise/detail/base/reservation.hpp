#pragma once

#include <reprise/detail/base/mapping.hpp>
#include <reprise/detail/base/ranges.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Hands out addresses with no memory behind them. `reserve` takes the range's base as a hint, and
/// returns where it did reserve, or 0. It follows only hints that are multiples of `step`.
template <class Space>
concept AddressSpace = requires(Range range) {
  { Space::step } -> std::convertible_to<std::uint64_t>;
  { Space::reserve(range) } -> std::same_as<Address>;
  { Space::release(range) } noexcept;
};

/// Addresses for the pieces of a layout. It takes little more than those, since a process may have
/// few to spare, as under `ulimit -v` or on a Jetson.
template <AddressSpace Space>
class Reservation {
 public:
  /// With no `near`, the pieces go among the system's own mappings.
  Reservation(const MappingLayout& layout, Address near) {
    constexpr std::uint64_t window = MappingLayout::window;
    constexpr int most_tries = 1024;
    const std::uint64_t roomy = layout.pieces.back().end() + window;
    if (near == 0) near = among_new_mappings(roomy + 2 * Space::step);
    if (near == 0) near = among_new_mappings();
    near = round_up(near, Space::step);

    Address place = layout.place_in(near);
    for (int tries = 0; tries < most_tries && place >= window; ++tries, place -= window) {
      if (take_pieces(layout, place)) return;
    }
    // Where hints are ignored, a range with 4 GiB extra has the right low bits wherever it starts.
    if (const Address base = take({near, round_up(roomy, Space::step)}))
      place_ = layout.place_in(base);
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { release(); }

  /// Where the layout's first page goes. It is 0 if there was no room.
  [[nodiscard]] Address place() const noexcept { return place_; }

 private:
  Address take(Range wanted) {
    const Address base = Space::reserve(wanted);
    if (base != 0) held_.push_back({base, wanted.bytes});
    return base;
  }

  bool take_pieces(const MappingLayout& layout, Address place) {
    std::vector<Range> steps;
    steps.reserve(layout.pieces.size());
    for (const Range& piece : layout.pieces) {
      const Address base = (place + piece.base) / Space::step * Space::step;
      steps.push_back({base, round_up(place + piece.end(), Space::step) - base});
    }
    for (const Range& range : merged(std::move(steps), 1)) {
      if (take(range) == range.base) continue;
      release();
      return false;
    }
    place_ = place;
    return true;
  }

  void release() noexcept {
    for (const Range& range : std::exchange(held_, {})) Space::release(range);
  }

  std::vector<Range> held_;
  Address place_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
