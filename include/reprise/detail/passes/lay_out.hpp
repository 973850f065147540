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

namespace reprise::detail {

/// Gives each temporary that a node uses a place in the arena, and turns uses into relocations.
inline Plan lay_out(Schedule schedule) {
  std::vector<bool> used(schedule.allocations.size());
  for (const Use& use : schedule.uses) used[use.allocation] = true;
  std::vector<Allocation> temporaries;
  for (std::size_t i = 0; i < used.size(); ++i) {
    Allocation& allocation = schedule.allocations[i];
    if (allocation.source != Source::arena || !used[i]) continue;
    allocation.index = static_cast<std::uint32_t>(temporaries.size());
    temporaries.push_back(allocation);
  }
  const Arena arena = pack_arena(temporaries);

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

/// Runs each pass that has work to do, and lays out the result.
inline Plan lower(Schedule schedule, std::span<const Anchor> anchors = {}) {
  if (!anchors.empty()) {
    schedule =
        run_pass("anchor", [&](const Schedule& s) { return anchored(s, anchors); }, schedule);
  }
  return lay_out(std::move(schedule));
}

}  // namespace reprise::detail
