#pragma once

#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/plan.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// Has a plan take an address for a scalar input, and copy from there in place of each fill with
/// its bits. False if the bits go elsewhere too, as in no plan that `compile` makes.
[[nodiscard]] inline bool read_scalar_from_memory(Plan& plan, std::size_t input) {
  for (Relocation& relocation : plan.relocations) {
    const bool high = relocation.source == Source::scalar_high;
    if (relocation.index != input || !(high || relocation.source == Source::input)) continue;
    if (relocation.offset != fill_value_offset || relocation.addend != 0) return false;
    Node& node = plan.graph.nodes[relocation.node];
    const auto fills_one = [&](std::uint32_t bytes) {
      return node.op == decltype(node.op){FillOp{bytes, 1}};
    };
    constexpr std::array<std::uint32_t, 3> sizes{1, 2, 4};
    const auto* const bytes = std::ranges::find_if(sizes, fills_one);
    if (bytes == sizes.end()) return false;
    node.op = CopyOp{*bytes};
    relocation.source = Source::input;
    relocation.addend = high ? 4 : 0;
  }
  return true;
}

}  // namespace reprise::inline REPRISE_ABI::detail
