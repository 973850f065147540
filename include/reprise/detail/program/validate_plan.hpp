#pragma once

// Checks one shape's graph, relocations and outputs.

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::validation {

inline void check_attributes(const std::vector<Attribute>& attributes) {
  for (const Attribute& attribute : attributes) {
    require(is_name(attribute.name), "an attribute has no name");
  }
}

/// Whether `planes` planes of `height` rows do not overlap, and their extent fits in 64 bits.
inline bool is_layout(std::uint64_t width, std::uint64_t height, std::uint64_t planes,
                      std::uint64_t pitch, std::uint64_t rows) {
  if (height == 0 || planes == 0) return false;
  if (height == 1 && planes == 1) return true;
  std::uint64_t extent = 0;
  return pitch >= width && (planes == 1 || rows >= height) &&
         !__builtin_mul_overflow(pitch, std::max(rows, height), &extent) &&
         !__builtin_mul_overflow(extent, planes, &extent);
}

inline void check_node(const Node& node, std::size_t index) {
  const auto has_params = [&](std::size_t bytes) {
    require(node.params.size() == bytes, "node ", index, " has ", node.params.size(),
            " bytes of parameters, not ", bytes);
  };
  visit_op(
      node, [&](const EmptyOp&) { has_params(0); },
      [&](const KernelOp& kernel) {
        for (std::size_t axis = 0; axis < 3; ++axis) {
          require(kernel.grid[axis] != 0 && kernel.block[axis] != 0, "node ", index,
                  " has a launch size of 0");
        }
        check_attributes(kernel.attributes);
      },
      [&](const CopyOp& c) {
        has_params(16);
        require(is_layout(c.width, c.height, c.depth, c.target_pitch, c.target_rows) &&
                    is_layout(c.width, c.height, c.depth, c.source_pitch, c.source_rows),
                "node ", index, " copies rows that overlap, or too many, or none");
      },
      [&](const FillOp& f) {
        has_params(16);
        require(f.element_bytes == 1 || f.element_bytes == 2 || f.element_bytes == 4, "node ",
                index, " fills elements of ", f.element_bytes, " bytes, not 1, 2 or 4");
        std::uint64_t width = 0;
        require(!__builtin_mul_overflow(f.width, f.element_bytes, &width) &&
                    is_layout(width, f.height, 1, f.pitch, 0),
                "node ", index, " fills rows that overlap, or too many, or none");
      },
      [&](const ControlOp& marker) {
        has_params(marker.param_bytes());
        require(marker.kind == Control::loop || marker.max_turns == 0, "node ", index,
                " has max_turns, but opens no loop");
      },
      [&](const HostOp&) { has_params(16); });
}

inline void check_graph(const Graph& graph) {
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) check_node(graph.nodes[i], i);
  for (const Edge& edge : graph.edges) {
    require(edge.from < edge.to && edge.to < graph.nodes.size(), "the edge from node ", edge.from,
            " to node ", edge.to, " does not lead to a later one of the ", graph.nodes.size());
  }
  require(std::is_sorted(graph.edges.begin(), graph.edges.end()), "the edges are out of order");
  if (!has_bodies(graph)) return;
  const Bodies bodies(graph);
  require(bodies.fault().empty(), bodies.fault());
  require(graph.edges == enclosed_edges(graph, bodies),
          "the edges do not keep each body between its markers");
}

inline bool has_source(const Signature& signature, std::size_t buffers,
                       const Relocation& relocation) {
  const auto& inputs = signature.inputs;
  switch (relocation.source) {
    case Source::input:
      return relocation.index < inputs.size();
    case Source::scalar_high:
      return relocation.index < inputs.size() && inputs[relocation.index].scalar;
    case Source::output:
      return relocation.index < signature.outputs.size();
    case Source::buffer:
      return relocation.index < buffers;
    case Source::arena:
    case Source::seed:
    case Source::draw:
      return relocation.index == 0;
  }
  return false;
}

inline void check_relocations(const Signature& signature, std::size_t buffers, const Plan& plan) {
  std::pair<std::uint32_t, std::uint64_t> previous_end{0, 0};
  for (const Relocation& relocation : plan.relocations) {
    const auto that = [&](bool holds, const char* problem) {
      require(holds, "the relocation at offset ", relocation.offset, " of node ", relocation.node,
              ' ', problem);
    };
    const std::uint64_t offset = relocation.offset;
    that(relocation.node < plan.graph.nodes.size(), "is in no node");
    const Bytes& params = plan.graph.nodes[relocation.node].params;
    that(offset + 8 <= params.size(), "lies outside the parameters");
    that(std::pair(relocation.node, offset) >= previous_end, "is out of order or overlaps another");
    that(read_at(params, offset) == 0, "covers a word that is not zero");
    that(has_source(signature, buffers, relocation), "has a source that does not exist");
    previous_end = {relocation.node, offset + 8};
  }
}

/// A flag and a counter lie in device memory, so each word of a marker has a relocation.
inline void check_markers(const Plan& plan) {
  for (std::uint32_t n = 0; n < plan.graph.nodes.size(); ++n) {
    const ControlOp* op = control_op(plan.graph.nodes[n]);
    if (op == nullptr) continue;
    const auto own = std::ranges::equal_range(plan.relocations, n, {}, &Relocation::node);
    require(8 * own.size() == op->param_bytes(), "node ", n, " has a word with no relocation");
  }
}

inline void check_outputs(const Signature& signature, const Plan& plan, std::uint64_t shape) {
  require(plan.outputs.size() == signature.outputs.size(), "shape ", shape, " has ",
          plan.outputs.size(), " outputs, and the signature has ", signature.outputs.size());
  const std::vector<std::int64_t> sizes = sizes_at(signature, shape);
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    const Parameter& output = signature.outputs[i];
    const auto allows = [&](const Axis& axis, std::int64_t size) {
      return axis.dim ? size == sizes.at(*axis.dim) : axis.min <= size && size <= axis.max;
    };
    if (!std::equal(output.shape.begin(), output.shape.end(), plan.outputs[i].begin(),
                    plan.outputs[i].end(), allows)) {
      throw FormatError(text("output '", output.name, "' is ", plan.outputs[i], " in shape ", shape,
                             ", which does not fit ", signature.type_of(output)));
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
