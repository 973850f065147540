#pragma once

// The option `optimize`. A replay that matches does not show that there is no race, so each order
// here is right by a rule, and the replay is only a second check.

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/capture/address_probe.hpp>
#include <reprise/detail/capture/places.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/capture/tuner.hpp>
#include <reprise/detail/passes/dependencies.hpp>
#include <reprise/detail/passes/order_check.hpp>
#include <reprise/detail/passes/recipe.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Optimizer {
 public:
  using MakeTrials = std::function<std::vector<Trial<B>>()>;

  /// The analysis takes time and memory in proportion to the square of this.
  static constexpr std::size_t max_nodes = 20'000;

  /// `bindings` are the ground's, which get the kernels that plans need. `parts` are the bounds of
  /// the tensors in scratch, where those are known.
  Optimizer(const TrialGround<B>& ground, Bindings<B>& bindings, std::vector<Range> parts = {})
      : ground_(ground), bindings_(bindings), parts_(merged(std::move(parts))) {}

  /// One shape's plan, by the best recipe whose arena is small enough. For a graph unlike those
  /// before, it first ranks the recipes on the samples of `make_trials()`.
  Plan plan(Schedule captured, const MakeTrials& make_trials) {
    if (captured.graph.nodes.size() > max_nodes) {
      Plan plan = lower(std::move(captured));
      plan.tuning = as_captured(plan, kept::too_large);
      return plan;
    }
    read_new_kernels();
    const std::vector<Allocation> temporaries = number_temporaries(captured);
    const Places<B> places(captured, ground_.signature, bindings_, reaches_, parts_);
    const Analysis& analysis = analyse(captured, temporaries, places, make_trials);

    PlanMaker maker(captured, temporaries, analysis.footprints, transfers_of(captured));
    const Recipe& recipe = *std::ranges::find_if(
        analysis.recipes, [&](const Recipe& each) { return maker.fits(each); });
    if (recipe.order) {
      const auto reorder = [&](const Schedule& before) { return reordered(before, *recipe.order); };
      run_pass("reorder", reorder, places.with_effects());
    }
    return code_.plan(maker, recipe, bindings_);
  }

 private:
  /// What holds for all the shapes whose graphs and footprints are alike.
  struct Analysis {
    Graph graph;
    std::vector<Footprint> before_probe;
    std::vector<Footprint> footprints = before_probe;
    std::vector<Recipe> recipes{};  ///< The best first. The last keeps the captured order.
  };

  void read_new_kernels() {
    const auto added = std::span<const KernelHandle>(bindings_.kernels).subspan(reaches_.size());
    for (KernelReach& each : B::Graphs::reach_of(added, ground_.request.writes_no_variables))
      reaches_.push_back(std::move(each));
  }

  /// A kernel may not stand for a copy into a module's variable, which may be a `__constant__`.
  [[nodiscard]] std::vector<std::uint32_t> transfers_of(const Schedule& schedule) const {
    return small_transfers(schedule, [&](const Allocation& allocation) {
      if (allocation.source != Source::buffer) return true;
      const LiveBuffer<B>& buffer = bindings_.buffers[allocation.index];
      return buffer.variable.empty() && buffer.view.storage->kind() == MemoryKind::device;
    });
  }

  const Analysis& analyse(const Schedule& schedule, std::span<const Allocation> temporaries,
                          const Places<B>& places, const MakeTrials& make_trials) {
    std::vector<Footprint> footprints = places.footprints();
    for (const Analysis& known : analyses_) {
      if (known.before_probe == footprints && same_structure(known.graph, schedule.graph))
        return known;
    }
    Analysis& analysis = analyses_.emplace_back(Analysis{schedule.graph, std::move(footprints)});
    if (schedule.graph.nodes.size() < 2) return keep(analysis, kept::fastest);
    if (may_need_overlap(schedule.graph, analysis.footprints))
      return keep(analysis, has_bodies(schedule.graph) ? kept::beside_body : kept::overlap);

    StreamRegistry<B>::synchronize_device(ground_.request.device);
    ground_.fixed.custody().check_captures();  // before a run could hide work that escaped one
    const std::vector<Trial<B>> trials = make_trials();
    probe(analysis, {ground_, schedule, temporaries, places, analysis.before_probe}, trials);
    const std::vector<Edge> dependencies = true_dependencies(schedule.graph, analysis.footprints);
    PlanMaker maker(schedule, temporaries, analysis.footprints, transfers_of(schedule));
    analysis.recipes = rank(schedule.graph, maker, dependencies, trials);
    ground_.fixed.custody().settle();
    return analysis;
  }

  std::vector<Recipe> rank(const Graph& graph, PlanMaker& maker,
                           const std::vector<Edge>& dependencies,
                           std::span<const Trial<B>> trials) {
    if constexpr (Tunable<typename B::Graphs, typename B::Stream>) {
      if (!ground_.request.untimed)
        return Tuner<B>(ground_, trials, maker, code_, experience_).rank(dependencies);
      std::vector<Recipe> recipes = widest_first(graph.nodes.size(), dependencies);
      recipes.front() = recipes.front().launching_early(graph, Trigger::before_wait,
                                                        code_.load_transfer_kernels());
      return recipes;
    } else {
      return widest_first(graph.nodes.size(), dependencies);
    }
  }

  static const Analysis& keep(Analysis& analysis, const char* because) {
    analysis.recipes = {Recipe{.tuning = Tuning{.kept_because = because}}};
    return analysis;
  }

  /// The probe reuses no scratch. Where it has no room, each kernel that it would clear is
  /// unbounded.
  static void probe(Analysis& analysis, AddressProbe<B> probe, std::span<const Trial<B>> trials) {
    if (std::ranges::none_of(analysis.footprints, &Footprint::indexes)) return;
    try {
      for (const Trial<B>& trial : trials) probe.run(trial);
      for (std::uint32_t node = 0; node < analysis.footprints.size(); ++node)
        analysis.footprints[node].unbounded |= probe.may_follow_pointers(node);
    } catch (const OutOfMemory&) {
      for (Footprint& each : analysis.footprints) each.unbounded |= each.indexes;
    }
  }

  /// Where nothing is timed, all nodes count as equally long.
  static std::vector<Recipe> widest_first(std::size_t nodes,
                                          const std::vector<Edge>& dependencies) {
    const std::vector<ChainScheduler::Time> times(nodes, std::chrono::microseconds(5));
    std::vector<Recipe> recipes{widest(nodes, dependencies)};
    const ChainScheduler scheduler(times, dependencies);
    for (std::uint32_t chains = 6; chains >= 2; --chains) {
      for (const Pick pick : {Pick::longest_path, Pick::captured_first})
        recipes.push_back(on_chains(scheduler, dependencies, chains, pick));
    }
    recipes.push_back({.tuning = {.kept_because = kept::scratch}});
    return recipes;
  }

  const TrialGround<B>& ground_;
  Bindings<B>& bindings_;
  std::vector<Range> parts_;
  std::vector<KernelReach> reaches_;  // of the bindings' kernels
  RecipeCode<B> code_;
  Experience experience_;
  std::vector<Analysis> analyses_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
