#pragma once

// Checks the invariants that let the rest of the library index a package with no bounds checks.

#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/validate_bundle.hpp>
#include <reprise/detail/program/validate_memory.hpp>
#include <reprise/detail/program/validate_packing.hpp>
#include <reprise/detail/program/validate_plan.hpp>
#include <reprise/detail/program/validate_signature.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

namespace validation {

inline void check_code(const Code& code, bool cpu) {
  require(!cpu || code.modules.empty(), "the target is cpu, but there are modules");
  for (std::size_t i = 0; i < code.modules.size(); ++i) {
    const Module& module = code.modules[i];
    require(module.image && !module.image->empty(), "module ", i, " has no image");
  }
  for (std::size_t i = 0; i < code.kernels.size(); ++i) {
    const Kernel& kernel = code.kernels[i];
    require(is_name(kernel.name), "kernel ", i, " has no name");
    check_attributes(kernel.attributes);
    if (kernel.module) {
      require(*kernel.module < code.modules.size(), "kernel '", kernel.name, "' is in module ",
              *kernel.module, " of ", code.modules.size());
    } else {
      require(cpu, "kernel '", kernel.name, "' has no module");
    }
  }
}

}  // namespace validation

/// Throws `FormatError` unless `plan` can be instantiated as shape number `shape` of a function
/// that has this many buffers. An addend is never refused: kernels form pointers before and past
/// their buffers.
inline void validate(const Function& function, std::size_t buffers, const Plan& plan,
                     std::uint64_t shape) {
  using validation::require;
  const std::uint64_t shapes = shape_count(function.signature);
  require(shape < shapes, "there is no shape ", shape, " among ", shapes);
  require(plan.arena_bytes <= function.arena_bytes, "shape ", shape, " needs ", plan.arena_bytes,
          " bytes of scratch, and the program has ", function.arena_bytes);
  validation::check_outputs(function.signature, plan, shape);
  validation::check_graph(plan.graph);
  validation::check_relocations(function.signature, buffers, plan);
  validation::check_markers(plan);
}

/// The plan of shape number `shape`. It is validated here, since loading validates only the first
/// plan of each variant.
inline Plan checked_plan(const Function& function, std::size_t buffers, std::uint64_t shape) {
  Plan plan = unpack(function, shape);
  validate(function, buffers, plan, shape);
  return plan;
}

/// The same with no graph, for a caller that only asks about the outputs or the draws.
inline Plan checked_outline(const Function& function, std::uint64_t shape) {
  Plan plan = unpack_outline(function, shape);
  validation::check_outputs(function.signature, plan, shape);
  return plan;
}

namespace validation {

inline void check_function(const Package& package, const SavedFunction& function) {
  if (package.bundle) check_member(package, function);
  check_signature(function.signature);
  require(function.arena_bytes <= std::uint64_t{Shape::max_count},
          "the scratch has more than 2^56 bytes");
  const std::size_t kernels = kernels_of(package, function).size();
  const std::vector<Members> members = check_numbering(function);
  for (std::size_t i = 0; i < members.size(); ++i) {
    const Variant& variant = (*function.variants)[i];
    require(members[i].count != 0, "variant ", i, " has no shapes");
    validate(function, view_count(package, function), variant.first, members[i].first);
    check_varying(function.signature, variant, members[i].count);
    for (const Node& node : variant.first.graph.nodes) {
      if (const KernelOp* op = kernel_op(node))
        require(op->kernel < kernels, "a node runs kernel ", op->kernel, " of ", kernels);
    }
  }
  if (function.sample) check_sample(package, function);
}

}  // namespace validation

/// Throws `FormatError` unless every shape of each function can be unpacked, and every index is in
/// range. It checks only the first plan of each variant, as there may be millions.
inline void validate(const Package& package) {
  validation::require(validation::is_name(package.target), "the target has no name");
  validation::check_code(package.code, package.target == "cpu");
  validation::check_buffers(package.buffers, package.code);
  if (package.context) validation::check_context(package);
  if (!package.bundle) return validation::check_function(package, package.only_function());

  validation::check_bundle(package);
  for (const SavedFunction& function : package.functions) {
    try {
      validation::check_function(package, function);
    } catch (const FormatError& error) {
      throw FormatError(text("in the function '", function.name, "', ", error.what()));
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
