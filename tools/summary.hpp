#pragma once

// The counts that `inspect` reports, in whichever form.

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/precedence.hpp>
#include <reprise/saved_file.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

namespace reprise::command {

struct Total {
  std::string_view name;
  std::uint64_t value = 0;
};

/// A loop or a branch.
struct Statement {
  std::uint32_t node = 0;  ///< Its first marker.
  std::uint32_t depth = 0;
  std::optional<std::uint32_t> max_turns{};  ///< None for a branch.
  std::vector<std::uint32_t> body_nodes{};   ///< For each body, inner markers included.
};

inline std::vector<Statement> statements_of(const detail::Graph& graph) {
  const detail::Bodies bodies(graph);
  std::vector<Statement> all;
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    const detail::ControlOp* op = detail::control_op(graph.nodes[n]);
    if (op == nullptr || bodies[n].first != n) continue;
    Statement& statement = all.emplace_back(Statement{n, bodies[n].depth});
    if (op->kind == detail::Control::loop) statement.max_turns = op->max_turns;
    for (std::uint32_t open = n; open != bodies[n].last; open = bodies[open].next)
      statement.body_nodes.push_back(bodies[open].next - open - 1);
  }
  return all;
}

struct Summary {
  std::vector<Total> bytes;  ///< Sizes in bytes, over all shapes.
  std::optional<FileContents> contents;
  std::optional<DeviceRequirements> requirements;
  std::vector<Total> nodes{};  ///< One shape's node counts, by kind.
  std::vector<Statement> statements{};
  std::uint32_t critical_path = 0;         ///< The most of those nodes on one path.
  std::optional<detail::Tuning> tuning{};  ///< What `optimize` did to them.
  std::vector<detail::Kernel> kernels{};   ///< The function's own.
  std::vector<std::uint64_t> launches{};   ///< Each kernel's launches in that shape.
};

inline std::string_view sample_values_name(SampleValues values) {
  if (values == SampleValues::none) return "none";
  return values == SampleValues::given ? "given" : "generated";
}

/// The most scratch that any shape of an optimized function needed in the captured order.
inline std::uint64_t captured_scratch(const detail::Function& function) {
  std::uint64_t most = 0;
  for (const detail::Tuning& each : function.tunings)
    most = std::max(most, each.captured_arena_bytes);
  return most;
}

/// What the file holds for the functions that are meant. A buffer counts once, however many use it.
inline Summary summarise(const detail::OpenFile& file) {
  const detail::Package& package = *file.package;
  Total cubins{"cubins"};
  Total weights{"weights"};
  Total state{"state"};
  Total scratch{"scratch"};
  Total sample{"sample"};
  for (const detail::Module& module : package.code.modules) cubins.value += module.image->size();
  std::set<std::uint32_t> used;
  for (const detail::SavedFunction& function : file.functions) {
    scratch.value = std::max(scratch.value, function.arena_bytes);
    for (const detail::BufferView& view : detail::views_of(package, function))
      used.insert(view.buffer);
    if (!function.sample) continue;
    for (const detail::Bytes& input : function.sample->inputs) sample.value += input.size();
    for (const detail::Outcome& kept : function.outcomes) sample.value += kept.contents.size();
  }
  for (const std::uint32_t index : used) {
    const detail::Buffer& buffer = package.buffers[index];
    Total& total = buffer.role == detail::Role::weight  ? weights
                   : buffer.role == detail::Role::state ? state
                                                        : scratch;
    total.value += buffer.bytes();
  }
  return {{cubins, weights, state, scratch, sample},
          detail::recorded_contents(package, file.functions),
          detail::recorded_requirements(package)};
}

/// The same for one function, with the counts of one of its plans.
inline Summary summarise(const detail::OpenFile& file, const detail::Plan& plan) {
  Summary summary = summarise(file);
  summary.nodes = {{"empty"}, {"kernel"}, {"copy"}, {"fill"}};
  summary.statements = statements_of(plan.graph);
  summary.critical_path = detail::critical_path(plan.graph);
  summary.tuning = plan.tuning;
  summary.kernels = detail::code_of(*file.package, file.function()).kernels;
  summary.launches.resize(summary.kernels.size());
  for (const detail::Node& node : plan.graph.nodes) {
    const std::string_view kind = detail::traits_of(node).name;
    auto total = std::ranges::find(summary.nodes, kind, &Total::name);
    if (total == summary.nodes.end()) total = summary.nodes.insert(total, {kind});
    ++total->value;
    if (const detail::KernelOp* op = detail::kernel_op(node)) ++summary.launches[op->kernel];
  }
  return summary;
}

}  // namespace reprise::command
