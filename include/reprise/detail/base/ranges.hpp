#pragma once

#include <reprise/detail/base/bytes.hpp>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Sorts ranges, and joins those that overlap or lie within `gap` of each other.
inline std::vector<Range> merged(std::vector<Range> ranges, std::uint64_t gap = 0) {
  std::ranges::sort(ranges, {}, &Range::base);
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (range.bytes == 0) continue;
    if (result.empty() || range.base >= result.back().end() + gap) result.push_back(range);
    result.back().bytes = std::max(result.back().end(), range.end()) - result.back().base;
  }
  return result;
}

/// The parts of `range` that none of `others` covers, in order.
inline std::vector<Range> uncovered(Range range, std::vector<Range> others) {
  std::erase_if(others, [&](const Range& other) { return !other.overlaps(range); });
  std::vector<Range> gaps;
  Address next = range.base;
  for (const Range& known : merged(std::move(others))) {
    if (known.base > next) gaps.push_back({next, known.base - next});
    next = known.end();
  }
  if (next < range.end()) gaps.push_back({next, range.end() - next});
  return gaps;
}

}  // namespace reprise::detail
