#include <reprise/detail/base/ranges.hpp>

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

TEST_CASE("sets and indexes of ranges answer as a search of every range does", "[base]") {
  std::mt19937 random(GENERATE(range(0U, 20U)));
  const auto any_range = [&] { return Range{random() % 200, random() % 24}; };
  std::vector<Range> added;
  RangeSet set;
  RangeIndex index;
  int wrong = 0;
  for (std::uint32_t number = 0; number < 20; ++number) {
    set.add(added.emplace_back(any_range()));
    index.add(added.back(), number);

    for (int query = 0; query < 20; ++query) {
      const Range asked = any_range();
      std::vector<std::uint32_t> overlapping;
      for (std::uint32_t i = 0; i < added.size(); ++i) {
        if (added[i].overlaps(asked)) overlapping.push_back(i);
      }
      wrong += index.overlapping(asked) != overlapping;
      wrong += set.overlaps(asked) == overlapping.empty();

      std::vector<Range> uncovered;
      for (Address at = asked.base; at < asked.end(); ++at) {
        const auto first = std::ranges::find_if(added, [&](Range r) { return r.contains(at); });
        if (first == added.end()) uncovered.push_back({at, 1});
        wrong += index.find(at).value_or(number + 1) != first - added.begin();
      }
      wrong += set.gaps_in(asked) != merged(uncovered, 1);
    }
  }
  CHECK(wrong == 0);
}
