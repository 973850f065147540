#pragma once

// A random function as plain data, which depends on nothing but its seed.

#include <reprise/dim.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace property {

/// The standard fixes this engine's numbers but not those of its distributions, so none is used.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : engine_(seed) {}

  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(engine_()) % bound; }
  bool one_in(std::int64_t odds) { return below(odds) == 0; }

  template <class List>
  auto pick(const List& list) {
    return list[static_cast<std::size_t>(below(static_cast<std::int64_t>(list.size())))];
  }

 private:
  std::mt19937 engine_;
};

/// A function works on this many variables. The first two start as its float inputs.
inline constexpr std::size_t variable_count = 3;

enum class Action {
  mix,
  built_in,
  write_in_place,
  slice,
  read_weight,
  update_state,
  use_scalars,
  use_integers,
  kernel_table,
  earlier_table,
  host_table,
  branch_on_shape,  ///< From here on, they have arms.
  fork_and_join,
  while_loop,
  if_else,
};

/// One statement. It computes a variable from its old value, so no earlier step's work is dead.
struct Step {
  Action action = Action::mix;
  std::size_t target = 0;
  std::size_t other = 0;
  std::size_t kept = 0;      ///< Which weight or state it uses.
  std::int64_t number = 0;   ///< What it makes its smaller choices from.
  bool by_integers = false;  ///< Whether the integer input masks its write, or picks its pointer.
  std::vector<Step> arms{};  ///< The two sides of a branch or a fork, or a loop's body.
};

/// A weight or state. With margins, it is a slice of a tensor whose other rows are marked.
struct KeptRecipe {
  bool declared = false;
  bool follows_shape = false;  ///< The function uses only its first `n` rows.
  std::int64_t rows_before = 0;
  std::int64_t rows_after = 0;
};

/// The inputs are `x` of [n, width] and `y` of [m, width], and may go on with `integers` of [n],
/// and with the scalars `gain` and `shift`.
struct Recipe {
  explicit Recipe(std::uint32_t seed) {
    Dice dice(seed);
    width = dice.pick(std::array<std::int64_t, 5>{1, 2, 3, 8, 64});
    const bool has_range = !dice.one_in(3);
    n = random_dim(dice, "n", has_range);
    m = random_dim(dice, "m", has_range && dice.one_in(6));
    for (bool& written : in_place) written = dice.one_in(3);
    has_integers = dice.one_in(2);
    has_scalars = dice.one_in(3);
    table_is_declared = dice.one_in(2);
    output_count = static_cast<std::size_t>(1 + dice.below(variable_count));
    for (KeptRecipe& weight : weights) weight = random_kept(dice);
    for (KeptRecipe& state : states) state = random_kept(dice);

    std::vector<Action> actions{Action::mix,          Action::built_in,      Action::write_in_place,
                                Action::slice,        Action::read_weight,   Action::update_state,
                                Action::kernel_table, Action::earlier_table, Action::fork_and_join};
    // `optimize` moves nothing past these, so half of the functions have none.
    if (dice.one_in(2)) actions.insert(actions.end(), {Action::while_loop, Action::if_else});
    if (has_integers) actions.push_back(Action::use_integers);
    if (has_scalars) actions.push_back(Action::use_scalars);
    if (has_range) actions.push_back(Action::branch_on_shape);
    // A table that is made on the host may be refused with several shapes, so few of those have
    // one.
    if (!has_range || dice.one_in(5)) actions.push_back(Action::host_table);
    for (std::int64_t left = 2 + dice.below(6); left > 0; --left)
      steps.push_back(random_step(dice, actions, 0));
  }

  /// How deep branches, forks and loops may nest.
  static constexpr std::size_t max_depth = 2;

  std::int64_t width = 1;
  reprise::Dim n{1, 1, 1};
  reprise::Dim m{1, 1, 1};
  std::array<bool, 2> in_place{};
  bool has_integers = false;
  bool has_scalars = false;
  bool table_is_declared = false;
  std::size_t output_count = 1;
  std::array<KeptRecipe, 2> weights{};
  std::array<KeptRecipe, 2> states{};
  std::vector<Step> steps;

 private:
  static reprise::Dim random_dim(Dice& dice, const char* name, bool has_range) {
    const std::int64_t min = 1 + dice.below(4);
    if (!has_range) return {name, min, min, min};
    if (dice.one_in(3)) return reprise::Dim::of(name, std::vector<std::int64_t>{min + 3, min});
    const std::int64_t extra = 1 + dice.below(4);
    return {name, min, min + dice.below(extra + 1), min + extra};
  }

  static KeptRecipe random_kept(Dice& dice) {
    KeptRecipe kept;
    kept.declared = dice.one_in(2);
    kept.follows_shape = dice.one_in(3);
    if (dice.one_in(2)) {
      kept.rows_before = dice.below(3);
      kept.rows_after = 1 + dice.below(3);
    }
    return kept;
  }

  Step random_step(Dice& dice, const std::vector<Action>& actions, std::size_t depth) const {
    Step step;
    step.action = dice.pick(actions);
    step.target = static_cast<std::size_t>(dice.below(variable_count));
    step.other = static_cast<std::size_t>(dice.below(variable_count));
    step.kept = static_cast<std::size_t>(dice.below(2));
    step.number = dice.below(5040);
    step.by_integers = has_integers && dice.one_in(3);
    if (step.action < Action::branch_on_shape) return step;
    if (depth == max_depth) step.action = Action::mix;
    while (depth < max_depth && step.arms.size() < 2)
      step.arms.push_back(random_step(dice, actions, depth + 1));
    return step;
  }
};

}  // namespace property
