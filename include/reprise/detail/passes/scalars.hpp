#pragma once

#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/program.hpp>

#include <cstddef>
#include <variant>

namespace reprise::detail {

/// Has a plan take an address for a scalar input, and copy from there in place of each fill with
/// its bits. False if the bits go elsewhere too, as in no plan that `compile` makes.
[[nodiscard]] inline bool read_scalar_from_memory(Plan& plan, std::size_t input) {
  for (Relocation& relocation : plan.relocations) {
    const bool high = relocation.source == Source::scalar_high;
    if (relocation.index != input || !(high || relocation.source == Source::input)) continue;
    Node& node = plan.graph.nodes[relocation.node];
    const auto* fill = std::get_if<FillOp>(&node.op);
    if (fill == nullptr || *fill != FillOp{fill->element_bytes, 1}) return false;
    if (relocation.offset != 8 || relocation.addend != 0) return false;
    node.op = CopyOp{fill->element_bytes};
    relocation.source = Source::input;
    relocation.addend = high ? 4 : 0;
  }
  return true;
}

}  // namespace reprise::detail
