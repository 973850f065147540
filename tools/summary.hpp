#pragma once

// The counts that `inspect` reports, in whichever form.

#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>

#include <cstdint>
#include <variant>
#include <vector>

namespace reprise::command {

struct Total {
  const char* name;
  std::uint64_t value = 0;
};

struct Summary {
  std::vector<Total> bytes;             ///< Over all shapes.
  std::vector<Total> nodes;             ///< Of one shape, by kind.
  std::vector<std::uint64_t> launches;  ///< Of each kernel, in that shape.
};

inline Summary summarise(const detail::Program& program, const detail::Code& code,
                         const detail::Plan& plan) {
  Total cubins{"cubins"};
  Total weights{"weights"};
  Total state{"state"};
  Total scratch{"scratch", program.scratch_bytes};
  Total sample{"sample"};
  for (const detail::Module& module : code.modules) cubins.value += module.image->size();
  for (const detail::Buffer& buffer : program.buffers) {
    Total& total = buffer.role == detail::Role::weight  ? weights
                   : buffer.role == detail::Role::state ? state
                                                        : scratch;
    total.value += buffer.bytes();
  }
  if (program.sample) {
    for (const detail::Bytes& input : program.sample->inputs) sample.value += input.size();
    for (const detail::Outcome& kept : *program.sample->outcomes)
      sample.value += kept.contents.size();
  }

  // In the order of `Node::op`, whose last kind no file holds.
  Summary summary{{cubins, weights, state, scratch, sample},
                  {{"empty"}, {"kernel"}, {"copy"}, {"fill"}},
                  std::vector<std::uint64_t>(code.kernels.size())};
  for (const detail::Node& node : plan.graph.nodes) {
    ++summary.nodes.at(node.op.index()).value;
    if (const auto* op = std::get_if<detail::KernelOp>(&node.op)) ++summary.launches[op->kernel];
  }
  return summary;
}

}  // namespace reprise::command
