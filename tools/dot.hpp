#pragma once

// One shape's graph in Graphviz's language.

#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/graph_chains.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <ostream>
#include <set>
#include <utility>
#include <vector>

#include "escape.hpp"
#include "kernel_names.hpp"
#include "node_text.hpp"

namespace reprise::command {

/// Frames each chain of several nodes. Graphviz then draws it as one straight line.
inline void print_chains(std::ostream& out, const detail::Graph& graph) {
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_last;
  for (const std::size_t i : detail::edges_along_chains(graph)) {
    const detail::Edge& edge = graph.edges[i];
    auto known = by_last.extract(edge.from);
    by_last[edge.to] = known ? std::move(known.mapped()) : std::vector{edge.from};
    by_last[edge.to].push_back(edge.to);
  }
  for (const auto& [last, nodes] : by_last) {
    out << "  subgraph cluster_chain" << nodes.front() << " { color=gray;";
    for (const std::uint32_t node : nodes) out << " node" << node << ';';
    out << " }\n";
  }
}

/// Frames each body. Dotted lines lead back to the start of a loop, and past a body.
inline void print_bodies(std::ostream& out, const detail::Graph& graph) {
  const detail::Bodies bodies(graph);
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    if (bodies[n].first != n) out << "  }\n";
    if (bodies[n].depth != 0) out << "  node" << n << ";\n";
    if (bodies[n].next != detail::Bodies::none)
      out << "  subgraph cluster_body" << n << " { style=rounded;\n";
  }
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    const detail::ControlOp* op = detail::control_op(graph.nodes[n]);
    if (op == nullptr || op->kind == detail::Control::loop || op->kind == detail::Control::join)
      continue;
    out << "  node" << n << " -> node"
        << (op->kind == detail::Control::repeat ? bodies[n].first : bodies[n].next)
        << " [style=dotted, constraint=false];\n";
  }
}

/// Nodes are boxes, joined by their dependencies. Inputs and outputs are ovals, with a dashed line
/// to each node that is given their address or value.
inline void print_dot(std::ostream& out, const detail::OpenFile& file, const detail::Plan& plan) {
  const detail::SavedFunction& function = file.function();
  const detail::Code code = detail::code_of(*file.package, function);
  const Signature& signature = function.signature;
  out << "digraph executable {\n  node [shape=box, fontname=Helvetica];\n";
  const auto print_parameters = [&](const char* kind, const std::vector<Parameter>& parameters) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      out << "  " << kind << i << " [shape=oval, label=\"" << dot_text(parameters[i].name) << "\\n"
          << dot_text(signature.type_of(parameters[i])) << "\"];\n";
    }
  };
  print_parameters("input", signature.inputs);
  print_parameters("output", signature.outputs);
  for (std::size_t i = 0; i < plan.graph.nodes.size(); ++i) {
    const NodeText node = describe(plan.graph.nodes[i], code, qualified_name);
    out << "  node" << i << " [label=\"" << i << ": " << dot_text(node.name) << "\\n"
        << node.size << "\"];\n";
  }
  if (detail::has_bodies(plan.graph)) {
    print_bodies(out, plan.graph);
  } else if (plan.tuning) {
    print_chains(out, plan.graph);
  }
  for (const detail::Edge& edge : plan.graph.edges) {
    out << "  node" << edge.from << " -> node" << edge.to << ";\n";
  }

  std::set<std::pair<std::uint32_t, std::uint32_t>> inputs;
  std::set<std::pair<std::uint32_t, std::uint32_t>> outputs;
  for (const detail::Relocation& use : plan.relocations) {
    if (use.source == detail::Source::output) outputs.emplace(use.node, use.index);
    if (use.source == detail::Source::input || use.source == detail::Source::scalar_high)
      inputs.emplace(use.node, use.index);
  }
  for (const auto& [node, input] : inputs)
    out << "  input" << input << " -> node" << node << " [style=dashed];\n";
  for (const auto& [node, output] : outputs)
    out << "  node" << node << " -> output" << output << " [style=dashed];\n";
  out << "}\n";
}

}  // namespace reprise::command
