#include <reprise/detail/base/reservation.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "support/catch.hpp"

namespace reservation_test {

using namespace reprise::detail;

/// Addresses with nothing behind them. It refuses any that overlap, and may ignore hints.
struct Space {
  static constexpr std::uint64_t step = std::uint64_t{32} << 20;
  static inline std::vector<Range> taken;
  static inline bool follows_hints = true;

  static Address reserve(Range wanted) {
    const auto overlaps = [&](const Range& each) { return each.overlaps(wanted); };
    if (!follows_hints) wanted.base = 7 * step;
    while (std::ranges::any_of(taken, overlaps)) wanted.base += step;
    return taken.emplace_back(wanted).base;
  }

  static void release(Range range) noexcept { std::erase(taken, range); }
};

constexpr Address near = Address{1} << 39;
constexpr std::array far_apart{Range{0x7f00'1234'5600, 520}, Range{0x7f09'0000'0100, 8}};

TEST_CASE("each load reserves addresses only around its own pages", "[memory]") {
  const MappingLayout layout(far_apart, std::uint64_t{2} << 20);
  std::deque<Reservation<Space>> loads;
  for (int i = 0; i < 20; ++i) {
    const Address place = loads.emplace_back(layout, near).place();
    CHECK(static_cast<std::uint32_t>(place + layout.lead) == 0x1234'5600);
  }
  CHECK(Space::taken.size() == 40);
  CHECK(std::ranges::count(Space::taken, Space::step, &Range::bytes) == 40);
  loads.clear();
  CHECK(Space::taken.empty());
}

TEST_CASE("addresses keep their low bits where hints are ignored", "[memory]") {
  const MappingLayout layout(far_apart, std::uint64_t{2} << 20);
  Space::follows_hints = false;
  const Reservation<Space> reserved(layout, near);
  Space::follows_hints = true;
  CHECK(static_cast<std::uint32_t>(reserved.place() + layout.lead) == 0x1234'5600);
  REQUIRE(Space::taken.size() == 1);
  CHECK(Space::taken[0].contains(reserved.place()));
  CHECK(Space::taken[0].contains(reserved.place() + layout.pieces.back().end() - 1));
}

}  // namespace reservation_test
