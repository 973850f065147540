#pragma once

// The choices that `optimize` has for a graph, and the plan that each gives.

#include <reprise/detail/passes/chains.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/ordered_arena.hpp>
#include <reprise/detail/passes/reorder.hpp>
#include <reprise/detail/passes/transfer_kernels.hpp>
#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/program/tuning.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// It suits all the shapes whose graphs and footprints are alike.
struct Recipe {
  std::shared_ptr<const NodeOrder> order{};   ///< Null for the captured one.
  std::optional<Trigger> transfer_kernels{};  ///< Theirs, if small copies and fills become kernels.
  Tuning tuning{};

  [[nodiscard]] Recipe in_order_of(const Recipe& other) const {
    Recipe mixed{other.order, transfer_kernels, tuning};
    mixed.tuning.chains = other.tuning.chains;
    return mixed;
  }

  /// The same with early launch, and one trigger for all the kernels of `graph`.
  [[nodiscard]] Recipe launching_early(const Graph& graph, Trigger trigger, bool transfers) const {
    Recipe early{order, transfers ? std::optional(trigger) : std::nullopt, tuning};
    early.tuning.early_launch = true;
    for (const std::uint32_t kernel : kernels_in(graph)) early.tuning.set_trigger(kernel, trigger);
    return early;
  }
};

/// The reasons for which a graph stays as it was captured.
namespace kept {
inline constexpr const char* hidden_pointer = "a kernel has a pointer that reprise cannot see";
inline constexpr const char* overlap = "nodes on parallel branches may wait for each other";
inline constexpr const char* beside_body =
    "it has a loop or a branch, and parallel work that must stay parallel";
inline constexpr const char* fastest = "no other schedule was faster";
inline constexpr const char* scratch = "other schedules need too much scratch";
inline constexpr const char* too_large = "it has more than 20,000 nodes";
inline constexpr const char* differs = "the fastest schedule gave other bits";
}  // namespace kept

inline Tuning as_captured(const Plan& plan, const char* because) {
  return {.captured_arena_bytes = plan.arena_bytes, .kept_because = because};
}

inline Recipe widest(std::size_t nodes, std::span<const Edge> dependencies) {
  NodeOrder order = widest_order(nodes, {dependencies.begin(), dependencies.end()});
  return {std::make_shared<const NodeOrder>(std::move(order)), {}, {.chains = 0}};
}

/// A recipe for one order on chains. Throws if that has lost a dependency.
inline Recipe on_chains(const ChainScheduler& scheduler, std::span<const Edge> dependencies,
                        std::uint32_t chains, Pick pick) {
  auto order = std::make_shared<const NodeOrder>(scheduler.schedule(chains, pick));
  if (!order->keeps(dependencies))
    throw Error("a schedule on chains has lost a dependency; this is a fault in reprise");
  return {std::move(order), {}, {.chains = chains}};
}

/// Makes the plans of one shape.
class PlanMaker {
 public:
  /// The arena may grow to twice its size in the captured order, plus this.
  static constexpr std::uint64_t spare_bytes = std::uint64_t{16} << 20;

  /// `temporaries` are from `number_temporaries(captured)`, and `transfers` from `small_transfers`.
  PlanMaker(const Schedule& captured, std::span<const Allocation> temporaries,
            std::span<const Footprint> footprints, std::vector<std::uint32_t> transfers)
      : captured_(captured),
        temporaries_(temporaries),
        users_(users_of(temporaries, captured, footprints)),
        transfers_(std::move(transfers)),
        captured_arena_(pack_arena(temporaries)) {}

  [[nodiscard]] bool has_transfers() const noexcept { return !transfers_.empty(); }

  [[nodiscard]] bool fits(const Recipe& recipe) {
    return arena_for(recipe).bytes <= 2 * captured_arena_.bytes + spare_bytes;
  }

  [[nodiscard]] Plan make(const Recipe& recipe, TransferKernels kernels = {}) {
    Schedule schedule = captured_;
    if (recipe.transfer_kernels)
      schedule = with_transfer_kernels(std::move(schedule), transfers_, kernels);
    if (recipe.order) schedule = reordered(schedule, *recipe.order);
    // The target of a captured programmatic edge may count on where its source's own trigger is.
    for (Edge& edge : schedule.graph.edges)
      edge = recipe.tuning.early_launch ? Edge{edge.from, edge.to} : edge;
    Plan plan = relocate(std::move(schedule), arena_for(recipe));
    plan.tuning = recipe.tuning;
    plan.tuning->captured_arena_bytes = captured_arena_.bytes;
    if (recipe.transfer_kernels && has_transfers()) {
      plan.tuning->set_trigger(kernels.copy, *recipe.transfer_kernels);
      plan.tuning->set_trigger(kernels.fill, *recipe.transfer_kernels);
    }
    return plan;
  }

 private:
  const Arena& arena_for(const Recipe& recipe) {
    if (!recipe.order) return captured_arena_;
    const auto [known, is_new] = arenas_.try_emplace(recipe.order);
    if (is_new) known->second = pack_in_order(temporaries_, users_, *recipe.order);
    return known->second;
  }

  const Schedule& captured_;
  std::span<const Allocation> temporaries_;
  TemporaryUsers users_;
  std::vector<std::uint32_t> transfers_;
  Arena captured_arena_;
  std::map<std::shared_ptr<const NodeOrder>, Arena> arenas_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
