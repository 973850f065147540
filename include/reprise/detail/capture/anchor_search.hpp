#pragma once

#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/plan.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The numbers of some regions that are anchored together.
using AnchorGroup = std::vector<std::uint32_t>;

/// The fewest regions that must stay where they were captured for `works(groups)` to hold: all the
/// temporaries or none, and each argument by itself. They include those that are `required`.
/// Nothing if anchoring them all does not help.
template <class Works>
std::optional<std::vector<AnchorGroup>> find_anchors(std::span<const Region> regions,
                                                     const std::set<std::uint32_t>& required,
                                                     Works works) {
  std::vector<AnchorGroup> groups(1);
  for (std::uint32_t i = 0; i < regions.size(); ++i) {
    const Source source = regions[i].source;
    if (source == Source::arena) groups[0].push_back(i);
    if (source == Source::input || source == Source::output) groups.push_back({i});
  }
  if (!works(groups)) return std::nullopt;
  for (AnchorGroup& group : groups) {
    if (std::ranges::any_of(group, [&](std::uint32_t i) { return required.contains(i); })) continue;
    AnchorGroup freed = std::exchange(group, {});
    if (!works(groups)) group = std::move(freed);
  }
  std::erase(groups, AnchorGroup{});
  return groups;
}

}  // namespace reprise::inline REPRISE_ABI::detail
