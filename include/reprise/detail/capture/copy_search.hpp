#pragma once

// Chooses which arguments of an adopted graph are copied at each call.

#include <reprise/detail/passes/attribution.hpp>

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// For each argument, why it is copied. Empty for one that is patched.
using CopyReasons = std::vector<std::string>;

/// Adds to `reasons` the fewest copies with which `works(reasons)` holds. If it does not hold even
/// with every argument copied, `last_resort(reasons)` must make it so, or throw.
template <class Works, class LastResort>
CopyReasons find_copies(CopyReasons reasons, std::span<const RegionGroup> groups, Works works,
                        LastResort last_resort) {
  const auto is_patched = [&](std::size_t i) { return reasons[i].empty(); };
  std::vector<const RegionGroup*> candidates;
  for (const RegionGroup& group : groups) {
    if (!group.open && std::ranges::all_of(group.regions, is_patched)) {
      candidates.push_back(&group);
      continue;
    }
    for (const std::size_t i : group.regions) {
      if (is_patched(i))
        reasons[i] = "a kernel gets the address just past it, which may be its end";
    }
  }
  if (works(reasons)) return reasons;

  const auto set = [&](const RegionGroup* group, const char* reason) {
    for (const std::size_t i : group->regions) reasons[i] = reason;
  };
  constexpr const char* unproven =
      "a replay with it elsewhere differs, as when the graph uses its memory for more";
  for (const RegionGroup* group : candidates) set(group, unproven);
  if (!works(reasons)) last_resort(reasons);
  for (const RegionGroup* group : candidates) {
    set(group, "");
    if (!works(reasons)) set(group, unproven);
  }
  return reasons;
}

}  // namespace reprise::inline REPRISE_ABI::detail
