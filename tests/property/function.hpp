#pragma once

// A recipe as a function that can be run or compiled, with the tensors that it keeps.

#include <reprise/ops.hpp>
#include <reprise/reprise.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels.hpp"
#include "marker.hpp"
#include "recipe.hpp"

namespace rp = reprise;

namespace property {

/// What a function may be seen to do. Each must occur in some function that was accepted.
inline constexpr auto all_features = std::to_array<std::string_view>({
    "shape range",
    "branch on the shape",
    "fork and join",
    "loop that its flag ends",
    "loop that its bound ends",
    "branch taken",
    "branch not taken",
    "body in a body",
    "write to a temporary",
    "write to an input",
    "slice of an input",
    "slice of a temporary",
    "slice of a weight",
    "slice of state",
    "marked rows",
    "declared weight",
    "undeclared weight",
    "declared state",
    "undeclared state",
    "scalar inputs",
    "integer indices",
    "integer mask",
    "integer table entry",
    "table filled by a kernel",
    "table made beforehand",
    "table made on the host",
});

/// Random floats in [-2, 2], between marked rows.
template <class Tag>
rp::Tensor<float, Tag> random_rows(Dice& dice, std::int64_t rows, std::int64_t width,
                                   std::int64_t before = 0, std::int64_t after = 0) {
  const rp::Shape shape(before + rows + after, width);
  std::vector<float> values(static_cast<std::size_t>(shape.count()), std::bit_cast<float>(marker));
  for (std::int64_t i = before * width; i < (before + rows) * width; ++i)
    values[static_cast<std::size_t>(i)] = static_cast<float>(dice.below(4001) - 2000) / 1000;
  return rp::Tensor<float, Tag>::from_host(values, shape).slice(before, before + rows);
}

template <class Tag>
class RandomFunction {
 public:
  using Floats = rp::Tensor<float, Tag>;
  using Tensors = std::vector<rp::AnyTensor<Tag>>;

  /// Two functions of one seed start with equal weights and state, in memory of their own.
  explicit RandomFunction(std::uint32_t seed) : recipe_(seed), dice_(~seed) {
    for (const KeptRecipe& weight : recipe_.weights) weights_.push_back(make_kept(weight));
    for (const KeptRecipe& state : recipe_.states) states_.push_back(make_kept(state));
    // A stored pointer does not say how far a kernel reads, so these have no marked rows.
    for (Floats& target : table_targets_) target = make_kept(KeptRecipe{});
    earlier_table_ = host_table(table_targets_[0].data(), table_targets_[1].data() + recipe_.width);
    scatter_markers();
  }

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  /// What the runs so far have done.
  [[nodiscard]] const std::set<std::string_view>& features() const { return features_; }

  [[nodiscard]] std::vector<rp::AnyInputInfo> inputs() const {
    std::vector<rp::AnyInputInfo> all;
    for (std::size_t i = 0; i < 2; ++i) {
      const std::vector<rp::Extent> shape{extent_of(i == 0 ? recipe_.n : recipe_.m), recipe_.width};
      const rp::AnyInputInfo info(i == 0 ? "x" : "y", rp::DType::float32, shape);
      all.push_back(recipe_.in_place[i] ? info.in_place() : info);
    }
    if (recipe_.has_integers)
      all.emplace_back("integers", rp::DType::int32, std::vector(1, extent_of(recipe_.n)));
    if (recipe_.has_scalars) {
      all.push_back(rp::AnyInputInfo::scalar("gain", rp::DType::float32));
      all.push_back(rp::AnyInputInfo::scalar("shift", rp::DType::int64));
    }
    return all;
  }

  [[nodiscard]] rp::CompileOptions<Tag> options() const {
    rp::CompileOptions<Tag> made;
    for (std::size_t i = 0; i < 2; ++i) {
      const std::string number = std::to_string(i);
      if (recipe_.weights[i].declared) made.weights.emplace_back("weight" + number, weights_[i]);
      if (recipe_.states[i].declared) made.state.emplace_back("state" + number, states_[i]);
    }
    if (recipe_.table_is_declared) made.weights.emplace_back("table", earlier_table_);
    return made;
  }

  Tensors operator()(std::span<const rp::AnyTensor<Tag>> arguments) {
    Frame frame{arguments};
    for (std::size_t i = 0; i < 2; ++i) {
      frame.variables[i] = Variable{arguments[i].template as<float>(),
                                    recipe_.in_place[i] ? Origin::in_place : Origin::input};
    }
    frame.variables[2] = Variable{mix(frame.variables[1].tensor, frame.variables[0].tensor)};
    if (recipe_.n.count() > 1) note("shape range");
    for (const Step& step : recipe_.steps) run(step, frame, 0);

    // The variables that are not returned go into the first output.
    Floats& first = frame.variables[0].tensor;
    for (std::size_t i = recipe_.output_count; i < variable_count; ++i)
      first = mix(first, frame.variables[i].tensor);
    Tensors outputs;
    for (std::size_t i = 0; i < recipe_.output_count; ++i)
      outputs.emplace_back(frame.variables[i].tensor);
    return outputs;
  }

 private:
  using Table = rp::Tensor<std::uint64_t, Tag>;
  using Integers = Cycle<std::int32_t>;

  enum class Origin { temporary, input, in_place };

  /// No two variables share storage, so a kernel may write to one while it reads another.
  struct Variable {
    Floats tensor;
    Origin origin = Origin::temporary;
  };

  /// What one run has to itself. A function that is compiled may not keep tensors that it makes.
  struct Frame {
    std::span<const rp::AnyTensor<Tag>> arguments;
    std::array<Variable, variable_count> variables{};
    bool in_body = false;

    [[nodiscard]] std::int64_t n() const { return arguments[0].shape()[0]; }
  };

  static rp::Extent extent_of(const rp::Dim& dim) {
    return dim.count() > 1 ? rp::Extent(dim) : rp::Extent(dim.size_at(0));
  }

  /// Leaves marked tensors beside the next one, and in the freed blocks that it may be given.
  void scatter_markers() {
    std::vector<rp::Tensor<std::uint32_t, Tag>> made;
    for (const std::int64_t bound : {128, 128, 128, 1024})
      made.push_back(rp::full<std::uint32_t, Tag>(rp::Shape(bound - dice_.below(8)), marker));
    unrelated_.push_back(dice_.pick(made));
  }

  Floats make_kept(const KeptRecipe& kept) {
    scatter_markers();
    const std::int64_t most = recipe_.n.size_at(recipe_.n.count() - 1);
    const std::int64_t rows = kept.follows_shape ? most : 2 + dice_.below(3);
    return random_rows<Tag>(dice_, rows, recipe_.width, kept.rows_before, kept.rows_after);
  }

  static Table host_table(const float* first, const float* second) {
    const std::vector<std::uint64_t> words{reinterpret_cast<std::uint64_t>(first),
                                           reinterpret_cast<std::uint64_t>(second)};
    return Table::from_host(words, rp::Shape(2));
  }

  static const float* reading(const Floats& tensor) { return tensor.as_const().data(); }
  static Cycle<float> cycle(const Floats& tensor) { return {reading(tensor), tensor.size()}; }
  static Floats empty_like(const Floats& tensor) { return rp::empty<float, Tag>(tensor.shape()); }

  static Floats mix(const Floats& a, const Floats& b) {
    Floats out = empty_like(a);
    rp::for_each_index<Tag>(out.size(), Mix{out.data(), reading(a), cycle(b), Integers{}});
    return out;
  }

  static Floats mix_through(const Floats& a, const Table& table, std::int64_t count,
                            Integers choices) {
    Floats out = empty_like(a);
    rp::for_each_index<Tag>(out.size(),
                            MixThroughTable{out.data(), reading(a), table.data(), count, choices});
    return out;
  }

  void note(std::string_view feature) { features_.insert(feature); }

  Integers integers(const Frame& frame, std::string_view feature) {
    note(feature);
    return {frame.arguments[2].template as<const std::int32_t>().data(), frame.n()};
  }

  Integers choices(const Step& step, const Frame& frame) {
    return step.by_integers ? integers(frame, "integer table entry") : Integers{};
  }

  /// Writes with a kernel of our own, of which reprise knows nothing, or with one of its own.
  void write(const Floats& target, const Floats& source, const Step& step, const Frame& frame) {
    if (step.by_integers || step.number % 3 == 0) {
      const Integers mask = step.by_integers ? integers(frame, "integer mask") : Integers{};
      float* const out = target.data();
      rp::for_each_index<Tag>(target.size(), Mix{out, out, cycle(source), mask});
    } else if (step.number % 3 == 1) {
      rp::copy(target, mix(target, source));
    } else {
      target -= mix(target, source);
    }
  }

  /// Some rows of a tensor, and at least one.
  static Floats some_rows(const Floats& tensor, std::int64_t number) {
    const std::int64_t rows = tensor.shape()[0];
    const std::int64_t begin = number / 6 % rows;
    return tensor.slice(begin, rows - number / 60 % (rows - begin));
  }

  Floats used_part(const Floats& tensor, const KeptRecipe& kept, const Frame& frame,
                   std::string_view slice_feature) {
    if (kept.rows_after != 0) note("marked rows");
    if (kept.rows_after != 0 || kept.follows_shape) note(slice_feature);
    return kept.follows_shape ? tensor.slice(0, frame.n()) : tensor;
  }

  void note_slice(const Variable& variable) {
    note(variable.origin == Origin::temporary ? "slice of a temporary" : "slice of an input");
  }

  void write_in_place(const Step& step, Frame& frame) {
    Variable& target = frame.variables[step.target];
    const std::size_t other =
        step.other == step.target ? (step.other + 1) % variable_count : step.other;
    if (target.origin == Origin::input) target = Variable{target.tensor + 1.0F};
    note(target.origin == Origin::in_place ? "write to an input" : "write to a temporary");
    const bool whole = step.number % 2 == 0;
    write(whole ? target.tensor : some_rows(target.tensor, step.number),
          frame.variables[other].tensor, step, frame);
  }

  /// The arms may use the same tensors, in which case reprise has to order them.
  void fork_and_join(const Step& step, Frame& frame, std::size_t depth) {
    note("fork and join");
    const rp::Stream<Tag> trunk = rp::current_stream<Tag>();
    const rp::Stream<Tag>& side = side_streams_.at(depth);
    side.wait_stream(trunk);
    {
      const rp::StreamGuard<Tag> guard(side);
      run(step.arms[0], frame, depth + 1);
    }
    run(step.arms[1], frame, depth + 1);
    trunk.wait_stream(side);
  }

  /// The arms run on copies of the variables' handles, and their result is written to the target.
  void decide_on_device(const Step& step, Frame& frame, std::size_t depth) {
    if (frame.in_body) note("body in a body");
    const Floats result = frame.variables[step.target].tensor + 0.5F;
    frame.variables[step.target] = Variable{result};
    const auto flag = rp::empty<bool, Tag>(rp::Shape());
    const auto decide = [&] { rp::for_each_index<Tag>(1, Decide{flag.data(), reading(result)}); };
    const auto body = [&](std::span<const Step> arms) {
      Frame inner{frame.arguments, frame.variables, true};
      for (const Step& arm : arms) run(arm, inner, depth + 1);
      rp::copy(result, mix(result, inner.variables[arms.back().target].tensor));
    };
    const std::span<const Step> arms(step.arms);
    decide();
    if (step.action == Action::if_else) {
      const auto arm = [&](std::size_t which) {
        note(which == 0 ? "branch taken" : "branch not taken");
        body(arms.subspan(which, 1));
      };
      if (step.number % 3 == 0) return rp::if_else(flag, [&] { arm(0); });
      return rp::if_else(flag, [&] { arm(0); }, [&] { arm(1); });
    }
    constexpr int max_turns = 3;
    int turns = 0;
    rp::while_loop(flag, max_turns, [&] {
      body(arms);
      decide();
      ++turns;
    });
    note(turns == max_turns ? "loop that its bound ends" : "loop that its flag ends");
  }

  void run(const Step& step, Frame& frame, std::size_t depth) {
    Variable& target = frame.variables[step.target];
    switch (step.action) {
      case Action::write_in_place:
        return write_in_place(step, frame);
      case Action::fork_and_join:
        return fork_and_join(step, frame, depth);
      case Action::while_loop:
      case Action::if_else:
        return decide_on_device(step, frame, depth);
      case Action::branch_on_shape: {
        note("branch on the shape");
        const bool first =
            step.number % 2 == 0 ? frame.n() % 2 == 0 : frame.n() > recipe_.n.size_at(0);
        return run(step.arms[first ? 0 : 1], frame, depth + 1);
      }
      case Action::slice: {
        const Floats part = some_rows(target.tensor, step.number);
        if (part.size() < target.tensor.size()) note_slice(target);
        target.tensor = part;
        return;
      }
      default:
        target = Variable{compute(step, frame, target.tensor, frame.variables[step.other].tensor)};
    }
  }

  /// The steps that make a new temporary.
  Floats compute(const Step& step, const Frame& frame, const Floats& a, const Floats& b) {
    switch (step.action) {
      case Action::built_in:
        return rp::relu(a) - (a.shape() == b.shape() ? b : a) * 0.25F;
      case Action::read_weight: {
        const KeptRecipe& kept = recipe_.weights[step.kept];
        note(kept.declared ? "declared weight" : "undeclared weight");
        const Floats weight = used_part(weights_[step.kept], kept, frame, "slice of a weight");
        if (step.number % 2 == 0) return mix(a, weight);
        // Much code takes a pointer that could write, although it only reads.
        Floats out = empty_like(a);
        const Cycle<float> values{weight.data(), weight.size()};
        rp::for_each_index<Tag>(out.size(), Mix{out.data(), reading(a), values, Integers{}});
        return out;
      }
      case Action::update_state: {
        const KeptRecipe& kept = recipe_.states[step.kept];
        note(kept.declared ? "declared state" : "undeclared state");
        const Floats state = used_part(states_[step.kept], kept, frame, "slice of state");
        write(state, b, step, frame);
        return mix(a, state);
      }
      case Action::use_scalars: {
        note("scalar inputs");
        const auto scalars = frame.arguments.last(2);
        const Floats out = empty_like(a);
        const std::int64_t* const shift = scalars[1].template as<const std::int64_t>().data();
        rp::for_each_index<Tag>(out.size(), Rotate{out.data(), cycle(a), shift});
        return out * scalars[0].template as<const float>();
      }
      case Action::use_integers: {
        Floats out = empty_like(a);
        const Integers indices = integers(frame, "integer indices");
        rp::for_each_index<Tag>(out.size(), Gather{out.data(), reading(a), cycle(b), indices});
        return out;
      }
      case Action::kernel_table: {
        note("table filled by a kernel");
        const Table table = rp::empty<std::uint64_t, Tag>(rp::Shape(2));
        rp::for_each_index<Tag>(2, FillTable{table.data(), reading(a), reading(b)});
        return mix_through(a, table, std::min(a.size(), b.size()), choices(step, frame));
      }
      case Action::earlier_table:
        note("table made beforehand");
        return mix_through(a, earlier_table_, recipe_.width, choices(step, frame));
      case Action::host_table:
        note("table made on the host");
        return mix_through(a, host_table(reading(a), reading(b)), std::min(a.size(), b.size()),
                           choices(step, frame));
      default:
        return mix(a, b);
    }
  }

  Recipe recipe_;
  Dice dice_;
  std::vector<rp::AnyTensor<Tag>> unrelated_;
  std::vector<Floats> weights_;
  std::vector<Floats> states_;
  std::array<Floats, 2> table_targets_;
  Table earlier_table_;
  std::array<rp::Stream<Tag>, Recipe::max_depth> side_streams_;
  std::set<std::string_view> features_;
};

}  // namespace property
