#pragma once

// From a schedule to a plan: the passes in their order, and then the arena.

#include <reprise/detail/passes/anchor.hpp>
#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/passes/order_check.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The temporaries that some node uses. Each one's `index` becomes its position in the result.
inline std::vector<Allocation> number_temporaries(Schedule& schedule) {
  std::vector<bool> used(schedule.allocations.size());
  for (const Use& use : schedule.uses) used[use.allocation] = true;
  std::vector<Allocation> temporaries;
  for (std::size_t i = 0; i < used.size(); ++i) {
    Allocation& allocation = schedule.allocations[i];
    if (allocation.source != Source::arena || !used[i]) continue;
    allocation.index = static_cast<std::uint32_t>(temporaries.size());
    temporaries.push_back(allocation);
  }
  return temporaries;
}

/// Turns uses into relocations. `arena` has an offset for each temporary that was numbered.
inline Plan relocate(Schedule schedule, const Arena& arena) {
  Plan plan{
      std::move(schedule.graph), {}, std::move(schedule.outputs), arena.bytes, schedule.draws};
  plan.relocations.reserve(schedule.uses.size());
  for (const Use& use : schedule.uses) {
    const Allocation& allocation = schedule.allocations[use.allocation];
    Relocation& relocation = plan.relocations.emplace_back(Relocation{
        use.word.node, use.word.offset, allocation.source, allocation.index, use.offset});
    if (allocation.source != Source::arena) continue;
    relocation.index = 0;
    relocation.addend += static_cast<std::int64_t>(arena.offsets[allocation.index]);
  }
  return plan;
}

/// Gives each temporary a place in the arena, by the lifetime that it had when it was captured.
inline Plan lay_out(Schedule schedule) {
  const Arena arena = pack_arena(number_temporaries(schedule));
  return relocate(std::move(schedule), arena);
}

/// Runs each pass that has work to do, and lays out the result.
inline Plan lower(Schedule schedule, std::span<const Anchor> anchors = {}) {
  if (!anchors.empty()) {
    schedule =
        run_pass("anchor", [&](const Schedule& s) { return anchored(s, anchors); }, schedule);
  }
  return lay_out(std::move(schedule));
}

}  // namespace reprise::inline REPRISE_ABI::detail
