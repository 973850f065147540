#pragma once

// `CompileOptions::optimize`: lets nodes that do not conflict run side by side. A replay that
// matches does not show that there is no race, so each order here is right by a rule.

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/capture/address_probe.hpp>
#include <reprise/detail/capture/places.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/chains.hpp>
#include <reprise/detail/passes/dependencies.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/order_check.hpp>
#include <reprise/detail/passes/ordered_arena.hpp>
#include <reprise/detail/passes/reorder.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Only a back end whose graphs are `Reorderable` can `plan`.
template <Backend B>
class Optimizer {
 public:
  using MakeTrials = std::function<std::vector<Trial<B>>()>;

  /// The analysis takes time and memory in proportion to the square of this.
  static constexpr std::size_t max_nodes = 20'000;
  /// The arena may grow to twice its size in the captured order, plus this.
  static constexpr std::uint64_t spare_bytes = std::uint64_t{16} << 20;

  explicit Optimizer(const TrialGround<B>& ground) : ground_(ground) {}

  /// One shape's plan, in the widest order whose arena is small enough. For a graph unlike those
  /// before, it first runs the schedule on the samples of `make_trials()`.
  Plan plan(Schedule captured, const MakeTrials& make_trials) {
    if (captured.graph.nodes.size() > max_nodes) {
      throw CaptureError(text("the function has ", captured.graph.nodes.size(),
                              " nodes, but optimize takes at most ", max_nodes,
                              "; compile it without, or split it"));
    }
    Plan as_captured = lower(captured);
    const std::vector<Allocation> temporaries = number_temporaries(captured);
    const Places<B> places(captured, ground_.signature, ground_.bindings);
    const Analysis& analysis = analyse(captured, temporaries, places, make_trials);

    const TemporaryUsers users = users_of(temporaries, captured, analysis.footprints);
    for (const NodeOrder& order : analysis.orders) {
      const Arena arena = pack_in_order(temporaries, users, order);
      if (arena.bytes > 2 * as_captured.arena_bytes + spare_bytes) continue;
      const auto reorder = [&](const Schedule& before) { return reordered(before, order); };
      return relocate(run_pass("reorder", reorder, places.with_reads_marked()), arena);
    }
    return as_captured;
  }

 private:
  /// What holds for all the shapes whose graphs and footprints are alike.
  struct Analysis {
    Graph graph;
    std::vector<Footprint> before_probe;
    std::vector<Footprint> footprints = before_probe;
    /// The widest first. There are none if the graph must stay as it is.
    std::vector<NodeOrder> orders{};
  };

  const Analysis& analyse(const Schedule& schedule, std::span<const Allocation> temporaries,
                          const Places<B>& places, const MakeTrials& make_trials) {
    std::vector<Footprint> footprints = places.footprints([&](const KernelOp& op) {
      return B::Graphs::is_bounded(ground_.bindings.kernels[op.kernel],
                                   ground_.request.writes_no_variables);
    });
    for (const Analysis& known : analyses_) {
      if (known.before_probe == footprints && same_structure(known.graph, schedule.graph))
        return known;
    }
    Analysis& analysis = analyses_.emplace_back(Analysis{schedule.graph, std::move(footprints)});
    if (has_unbounded_branch(schedule.graph, analysis.footprints)) return analysis;

    AddressProbe<B> probe(ground_, schedule, temporaries, places, analysis.before_probe);
    StreamRegistry<B>::synchronize_device(ground_.request.device);
    ground_.fixed.custody().check_captures();  // before a run could hide work that escaped one
    for (const Trial<B>& trial : make_trials()) probe.run(trial);
    ground_.fixed.custody().settle();
    for (std::uint32_t node = 0; node < analysis.footprints.size(); ++node)
      analysis.footprints[node].unbounded |= probe.may_follow_pointers(node);
    analysis.orders = orders_for(schedule.graph, analysis.footprints);
    return analysis;
  }

  /// Nothing is timed, so all nodes count as equally long.
  static std::vector<NodeOrder> orders_for(const Graph& graph,
                                           std::span<const Footprint> footprints) {
    using namespace std::chrono_literals;
    const std::vector<Edge> dependencies = true_dependencies(graph, footprints);
    const std::vector<ChainScheduler::Time> times(graph.nodes.size(), 5us);
    std::vector<NodeOrder> orders{widest_order(graph.nodes.size(), dependencies)};
    const ChainScheduler scheduler(times, dependencies);
    for (std::size_t chains = 6; chains >= 2; --chains) {
      for (const Pick pick : {Pick::longest_path, Pick::captured_first}) {
        if (!orders.emplace_back(scheduler.schedule(chains, pick)).keeps(dependencies))
          throw Error("a schedule on chains has lost a dependency; this is a fault in reprise");
      }
    }
    return orders;
  }

  const TrialGround<B>& ground_;
  std::vector<Analysis> analyses_;
};

}  // namespace reprise::detail
