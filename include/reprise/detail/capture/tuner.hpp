#pragma once

// No one schedule wins everywhere, and some lose, so they are timed beside the captured one.

#include <reprise/detail/capture/plan_timer.hpp>
#include <reprise/detail/capture/recipe_code.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/recipe.hpp>
#include <reprise/detail/proof/judge.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What won for a function's earlier graphs. The next is much like them, so it tries far less.
struct Experience {
  std::map<std::uint32_t, Trigger> triggers{};  ///< By kernel.
  std::uint32_t chains = 0;                     ///< 0 until a graph has been tuned.
};

/// Ranks the recipes for one graph. It makes one choice at a time: a trigger for all kernels, then
/// the order, and then each kernel's own trigger.
template <Backend B>
class Tuner {
 public:
  using Time = std::chrono::nanoseconds;

  Tuner(const TrialGround<B>& ground, std::span<const Trial<B>> trials, PlanMaker& maker,
        RecipeCode<B>& code, Experience& experience)
      : ground_(ground),
        trials_(trials),
        maker_(maker),
        code_(code),
        experience_(experience),
        bindings_(ground.bindings),
        captured_(maker.make({})),
        timer_(ground, trials.front(), captured_.outputs) {}

  /// The recipes that beat the captured order, the fastest first, and then that order.
  std::vector<Recipe> rank(std::span<const Edge> dependencies) && {
    const Time before = timer_.time({&captured_, 1}, bindings_, launches_).front();
    if (before > std::chrono::milliseconds(10)) launches_ = 2;
    const auto captured_ns = static_cast<std::uint64_t>(before.count());
    unchanged_.tuning.optimized_ns = captured_ns;
    search(dependencies);

    // The least of many noisy times flatters its recipe, so the leaders are timed again.
    std::ranges::sort(timed_, {}, cost_of);
    const std::span leaders = std::span(timed_).first(std::min<std::size_t>(timed_.size(), 2));
    measure(leaders, unchanged_, 2 * launches_);
    std::ranges::sort(leaders, {}, cost_of);
    remember(timed_.empty() ? Recipe{} : timed_.front());

    std::erase_if(timed_, [&](const Recipe& recipe) {
      constexpr std::uint64_t least_gain_ns = 500;
      return cost_of(recipe) + least_gain_ns > captured_ns * 98 / 100;
    });
    const bool differs = !timed_.empty() && !gives_same_bits(timed_.front());
    if (differs) timed_.clear();  // the others rest on the same rules
    timed_.push_back({.tuning = {.optimized_ns = captured_ns,
                                 .kept_because = differs ? kept::differs : kept::fastest}});
    for (Recipe& recipe : timed_) recipe.tuning.captured_ns = captured_ns;
    report(total_);
    return std::move(timed_);
  }

 private:
  /// A graph with branches takes the host longer to launch, so it must gain a little more.
  static std::uint64_t cost_of(const Recipe& recipe) {
    return recipe.tuning.optimized_ns * (recipe.order ? 102 : 100) / 100;
  }

  [[nodiscard]] Recipe leader() const {
    return timed_.empty() ? unchanged_ : *std::ranges::min_element(timed_, {}, cost_of);
  }

  void search(std::span<const Edge> dependencies) {
    std::vector<Recipe> others = other_orders(dependencies);
    if (!ground_.request.early_launch) {
      total_ = others.size() + 1;
      return consider(others);
    }
    std::vector<std::uint32_t> unknown = kernels_in(captured_.graph);
    std::erase_if(unknown, [&](std::uint32_t each) { return experience_.triggers.contains(each); });
    std::vector<Recipe> starts = starting_points();
    total_ = 2 * starts.size() + others.size() + 2 * unknown.size() + 1;

    consider(starts);
    const Recipe best_start = leader();
    for (Recipe& order : others) order = best_start.in_order_of(order);
    consider(others);
    if (const Recipe order = leader(); order.order) {
      for (Recipe& start : starts) start = start.in_order_of(order);
      consider(starts);
    }

    // Early triggers gain most together, and a few kernels can spoil that. So it is easier to find
    // those few than to build up from `at_end`.
    const Recipe& early = *std::ranges::min_element(starts.begin() + 1, starts.end(), {}, cost_of);
    Recipe refined = early;
    for (const std::uint32_t kernel : unknown) refined = with_best_trigger(refined, kernel);
    if (refined.tuning != early.tuning) timed_.push_back(std::move(refined));
  }

  /// A recorder hides some of the harm that an early trigger does. So a later one wins a tie, and
  /// an earlier one must gain 1%.
  Recipe with_best_trigger(const Recipe& recipe, std::uint32_t kernel) {
    const Trigger own = recipe.tuning.trigger_of(kernel);
    std::vector<Recipe> choices;
    for (const Trigger trigger : all_triggers) {
      if (trigger != own) choices.emplace_back(recipe).tuning.set_trigger(kernel, trigger);
    }
    measure(choices, recipe, launches_);
    report(done_ += choices.size());
    choices.push_back(recipe);
    return *std::ranges::min_element(choices, {}, [&](const Recipe& each) {
      return cost_of(each) * (each.tuning.trigger_of(kernel) > own ? 101 : 100);
    });
  }

  /// The captured order, with each kind of early launch that is worth a try, `at_end` first.
  std::vector<Recipe> starting_points() {
    const bool transfers = maker_.has_transfers() && code_.load_transfer_kernels();
    const auto with = [&](Trigger trigger) {
      return Recipe{}.launching_early(captured_.graph, trigger, transfers);
    };
    std::vector<Recipe> starts{with(Trigger::at_end), with(Trigger::after_wait)};
    if (experience_.chains == 0) starts.push_back(with(Trigger::before_wait));
    for (const auto& [kernel, trigger] : experience_.triggers)
      starts.back().tuning.set_trigger(kernel, trigger);
    return starts;
  }

  /// The distinct orders whose scratch fits, but for the captured one.
  std::vector<Recipe> other_orders(std::span<const Edge> dependencies) {
    using namespace std::chrono_literals;
    const std::size_t nodes = captured_.graph.nodes.size();
    std::vector<NodeOrder> seen{widest_order(nodes, captured_.graph.edges)};
    std::vector<Recipe> found;
    const auto add = [&](const Recipe& recipe) {
      if (std::ranges::count(seen, *recipe.order) != 0) return true;
      if (!maker_.fits(recipe)) return false;
      seen.push_back(*found.emplace_back(recipe).order);
      return true;
    };
    const std::vector<Time> times = timer_.time_nodes(captured_, bindings_);
    const auto add_chains = [&](std::uint32_t chains, Time wait) {
      const ChainScheduler scheduler(times, dependencies, wait);
      if (!add(on_chains(scheduler, dependencies, chains, Pick::longest_path)))
        add(on_chains(scheduler, dependencies, chains, Pick::captured_first));
    };
    if (experience_.chains != 0) {
      add_chains(experience_.chains, 2us);
      return found;
    }
    for (const Time wait : {2us, 6us}) {
      for (const std::uint32_t chains : {2U, 3U, 4U, 6U}) add_chains(chains, wait);
    }
    add(widest(nodes, dependencies));
    return found;
  }

  void remember(const Recipe& best) {
    if (best.order || experience_.chains == 0)
      experience_.chains = best.tuning.chains == 0 ? 6 : std::max(best.tuning.chains, 2U);
    for (const std::uint32_t kernel : kernels_in(captured_.graph))
      experience_.triggers.try_emplace(kernel, best.tuning.trigger_of(kernel));
  }

  /// Times recipes, and adds them to `timed_`.
  void consider(std::span<Recipe> recipes) {
    measure(recipes, leader(), launches_);
    timed_.insert(timed_.end(), recipes.begin(), recipes.end());
    report(done_ += recipes.size());
  }

  /// Times recipes in turn with one whose time is known, and scales their times to that. So times
  /// that were taken at different moments can be compared.
  void measure(std::span<Recipe> recipes, const Recipe& known, int launches) {
    if (recipes.empty()) return;
    std::vector<Plan> plans;
    plans.reserve(recipes.size() + 1);
    for (const Recipe& recipe : recipes) plans.push_back(code_.plan(maker_, recipe, bindings_));
    plans.push_back(code_.plan(maker_, known, bindings_));
    const std::vector<Time> times = timer_.time(plans, bindings_, launches);
    for (std::size_t i = 0; i < recipes.size(); ++i) {
      const double ratio = std::chrono::duration<double>(times[i]) / times.back();
      recipes[i].tuning.optimized_ns =
          static_cast<std::uint64_t>(ratio * static_cast<double>(known.tuning.optimized_ns));
    }
  }

  void report(std::uint64_t done) const {
    if (ground_.request.tuning_progress) ground_.request.tuning_progress(done, total_);
  }

  bool gives_same_bits(const Recipe& recipe) {
    const Plan plan = code_.plan(maker_, recipe, bindings_);
    return std::ranges::none_of(trials_, [&](const Trial<B>& trial) {
      Judge<B> judge([&] { return trial.run(captured_, bindings_, {}); }, ground_.request.tolerance,
                     ground_.backups.stream());
      return judge.mismatch(trial.run(plan, bindings_, {})).has_value();
    });
  }

  const TrialGround<B>& ground_;
  std::span<const Trial<B>> trials_;
  PlanMaker& maker_;
  RecipeCode<B>& code_;
  Experience& experience_;
  Bindings<B> bindings_;  // a copy, so that the executable gets only the winners' kernels
  Plan captured_;
  Recipe unchanged_;  // which gives `captured_`
  PlanTimer<B> timer_;
  std::vector<Recipe> timed_;
  int launches_ = 4;  // behind each time
  std::uint64_t done_ = 0, total_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
