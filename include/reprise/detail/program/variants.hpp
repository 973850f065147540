#pragma once

// What the plans of one variant share, what may differ between them, and how to unpack one.

#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/series.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

/// Calls `visit(number&)` on each number that may differ within a variant, and keeps its changes
/// unless the plan is const. Files hold positions in this order, so it never changes.
template <class MaybeConstPlan, class Visit>
void for_each_number(MaybeConstPlan& plan, Visit visit) {
  constexpr bool writes = !std::is_const_v<MaybeConstPlan>;
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(plan.arena_bytes, plan.draws);
  for (auto& shape : plan.outputs) {
    std::array<std::int64_t, Shape::max_rank> sizes{};
    std::copy(shape.begin(), shape.end(), sizes.begin());
    const auto used = std::span(sizes).first(shape.rank());
    for (std::int64_t& size : used) visit(size);
    if constexpr (writes) shape = Shape(used);
  }
  for (auto& relocation : plan.relocations) visit(relocation.addend);
  for (auto& node : plan.graph.nodes) {
    visit_op(
        node, [](const EmptyOp&) {},
        [&](Is<KernelOp> auto& k) {
          each(k.grid[0], k.grid[1], k.grid[2], k.block[0], k.block[1], k.block[2], k.shared_bytes);
        },
        [&](Is<CopyOp> auto& c) {
          each(c.width, c.height, c.depth, c.target_pitch, c.source_pitch);
          each(c.target_rows, c.source_rows);
        },
        [&](Is<FillOp> auto& f) { each(f.width, f.height, f.pitch); },
        [&](Is<ControlOp> auto& c) { each(c.max_turns); }, [](const HostOp&) {});
    // A copy of a constant length is one instruction, and a model has millions of words.
    const auto visit_word = [&](auto* place, auto length) {
      std::uint32_t word = 0;
      std::memcpy(&word, place, length);
      visit(word);
      if constexpr (writes) std::memcpy(place, &word, length);
    };
    std::span rest(node.params);
    for (; rest.size() >= 4; rest = rest.subspan(4))
      visit_word(rest.data(), std::integral_constant<std::size_t, 4>());
    if (!rest.empty()) visit_word(rest.data(), rest.size());
  }
}

/// Whether two nodes differ in nothing but those numbers.
inline bool same_structure(const Node& a, const Node& b) {
  if (a.op.index() != b.op.index() || a.params.size() != b.params.size()) return false;
  return visit_op(
      a, [](const EmptyOp&) { return true; },
      [&](const KernelOp& op) {
        const auto& other = std::get<KernelOp>(b.op);
        return op.kernel == other.kernel && op.attributes == other.attributes;
      },
      [](const CopyOp&) { return true; },
      [&](const FillOp& op) { return op.element_bytes == std::get<FillOp>(b.op).element_bytes; },
      [&](const ControlOp& op) { return op.kind == std::get<ControlOp>(b.op).kind; },
      [](const HostOp&) { return true; });
}

inline bool same_structure(const Graph& a, const Graph& b) {
  return a.edges == b.edges &&
         std::equal(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), b.nodes.end(),
                    [](const Node& x, const Node& y) { return same_structure(x, y); });
}

/// Whether two plans can share a variant.
inline bool same_structure(const Plan& a, const Plan& b) {
  const auto same_word = [](Relocation x, const Relocation& y) {
    x.addend = y.addend;
    return x == y;
  };
  const auto same_rank = [](const Shape& x, const Shape& y) { return x.rank() == y.rank(); };
  return same_launch(a.tuning, b.tuning) &&
         std::equal(a.relocations.begin(), a.relocations.end(), b.relocations.begin(),
                    b.relocations.end(), same_word) &&
         std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(),
                    same_rank) &&
         same_structure(a.graph, b.graph);
}

/// Gives `plan`, which is the first of its variant or an outline of that, the numbers of a shape.
inline void set_numbers(Plan& plan, const Variant& variant, std::int64_t place) {
  auto next = variant.varying.begin();
  std::uint64_t field = 0;
  for_each_number(plan, [&](auto& number) {
    if (next != variant.varying.end() && next->field == field) {
      number = static_cast<std::remove_reference_t<decltype(number)>>(
          (next++)->values[static_cast<std::uint64_t>(place)]);
    }
    ++field;
  });
}

/// The plan of shape number `shape`, exactly as it was added.
inline Plan unpack(const Function& function, std::uint64_t shape) {
  const auto index = static_cast<std::size_t>(function.variant_of[shape]);
  const Variant& variant = function.variants->at(index);
  Plan plan = variant.first;
  if (!function.tunings.empty()) plan.tuning = function.tunings[index];
  set_numbers(plan, variant, function.place_of[shape]);
  return plan;
}

/// That plan with no graph, which takes as long for a large graph as for a small one. It works
/// since the graph's numbers come last.
inline Plan unpack_outline(const Function& function, std::uint64_t shape) {
  const Variant& variant =
      function.variants->at(static_cast<std::size_t>(function.variant_of[shape]));
  Plan plan{{}, {}, variant.first.outputs, variant.first.arena_bytes, variant.first.draws};
  set_numbers(plan, variant, function.place_of[shape]);
  return plan;
}

}  // namespace reprise::inline REPRISE_ABI::detail
