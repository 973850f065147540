#pragma once

// The counts that `inspect` reports, in whichever form.

#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/saved_file.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace reprise::command {

struct Total {
  std::string_view name;
  std::uint64_t value = 0;
};

struct Summary {
  std::vector<Total> bytes;             ///< Sizes in bytes, over all shapes.
  std::vector<Total> nodes;             ///< One shape's node counts, by kind.
  std::vector<std::uint64_t> launches;  ///< Each kernel's launches in that shape.
  std::optional<FileContents> contents;
  std::optional<DeviceRequirements> requirements;
};

inline std::string_view sample_values_name(SampleValues values) {
  if (values == SampleValues::none) return "none";
  return values == SampleValues::given ? "given" : "generated";
}

inline Summary summarise(const detail::Package& package, const detail::Plan& plan) {
  const detail::SavedFunction& function = package.only_function();
  Total cubins{"cubins"};
  Total weights{"weights"};
  Total state{"state"};
  Total scratch{"scratch", function.arena_bytes};
  Total sample{"sample"};
  for (const detail::Module& module : package.code.modules) cubins.value += module.image->size();
  for (const detail::Buffer& buffer : package.buffers) {
    Total& total = buffer.role == detail::Role::weight  ? weights
                   : buffer.role == detail::Role::state ? state
                                                        : scratch;
    total.value += buffer.bytes();
  }
  if (function.sample) {
    for (const detail::Bytes& input : function.sample->inputs) sample.value += input.size();
    for (const detail::Outcome& kept : function.outcomes) sample.value += kept.contents.size();
  }

  Summary summary{{cubins, weights, state, scratch, sample},
                  {{"empty"}, {"kernel"}, {"copy"}, {"fill"}},
                  std::vector<std::uint64_t>(package.code.kernels.size()),
                  detail::recorded_contents(package),
                  detail::recorded_requirements(package)};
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
