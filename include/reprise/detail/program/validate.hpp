#pragma once

// Checks the invariants that the rest of the library indexes by without looking.

#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/validate_memory.hpp>
#include <reprise/detail/program/validate_packing.hpp>
#include <reprise/detail/program/validate_plan.hpp>
#include <reprise/detail/program/validate_signature.hpp>

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

namespace reprise::detail {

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

/// Throws `FormatError` unless `plan` can be instantiated as shape number `shape` of `program`.
/// An addend is never refused: kernels form pointers before and past their buffers.
inline void validate(const Program& program, const Plan& plan, std::uint64_t shape) {
  using validation::require;
  const std::uint64_t shapes = shape_count(program.signature);
  require(shape < shapes, "there is no shape ", shape, " among ", shapes);
  require(plan.scratch_bytes <= program.scratch_bytes, "shape ", shape, " needs ",
          plan.scratch_bytes, " bytes of scratch, and the program has ", program.scratch_bytes);
  validation::check_outputs(program.signature, plan, shape);
  validation::check_graph(plan.graph);
  validation::check_relocations(program, plan);
}

/// Throws `FormatError` unless every shape of `program` can be unpacked, and every index in it
/// leads somewhere. Of each variant's plans it checks the first, as there may be millions.
inline void validate(const Program& program, const Code& code) {
  using validation::require;
  require(validation::is_name(program.target), "the target has no name");
  validation::check_signature(program.signature);
  validation::check_code(code, program.target == "cpu");
  validation::check_buffers(program.buffers, code);
  require(program.scratch_bytes <= std::uint64_t{Shape::max_count},
          "the scratch has more than 2^56 bytes");
  const std::vector<validation::Members> members = validation::check_numbering(program);
  for (std::size_t i = 0; i < members.size(); ++i) {
    const Variant& variant = program.variants[i];
    require(members[i].count != 0, "variant ", i, " has no shapes");
    validate(program, variant.first, members[i].first);
    validation::check_varying(program.signature, variant, members[i].count);
    for (const Node& node : variant.first.graph.nodes) {
      if (const auto* op = std::get_if<KernelOp>(&node.op)) {
        require(op->kernel < code.kernels.size(), "a node runs kernel ", op->kernel, " of ",
                code.kernels.size());
      }
    }
  }
  if (program.sample) validation::check_sample(program, *program.sample);
}

}  // namespace reprise::detail
