#pragma once

// The fields of each record, listed once for the encoders, the decoders and the checksum. Their
// order is that of the file and of the checksum, so it never changes. `field` has these members:
//
//   required(key, value)          The key is always written.
//   optional(key, value, usual)   It is left out where the value is `usual`, or else is empty.
//   hexadecimal(key, value)       The number is written as digits of a fixed length.
//   implied(value)                The checksum covers it, but no key holds it.
//   kernel(index)                 The index of a kernel, with its name for people to read.
//   blob()                        The number of the blob that holds the record's contents.
//   nodes(plan)                   A plan's nodes, each with its relocations.
//   differences(function)         Where its declaration differs from the document's.
//   variants(function)            A function's variants, or the number of the blob that holds them.
//   tunings(function)             Hints, which a reader may ignore. They have their own checksum.
//   sample(function)              A function's sample and its outcomes, if it has one.
//   functions(functions)          A bundle's functions, each with the fields of `list_member`.

#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/package.hpp>

namespace reprise::inline REPRISE_ABI::detail::file_format {

void list_fields(Is<Parameter> auto& parameter, auto& field) {
  field.required("name", parameter.name);
  field.required("dtype", parameter.dtype);
  field.required("shape", parameter.shape);
  field.optional("scalar", parameter.scalar);
  field.optional("in_place", parameter.in_place);
  field.optional("copied_because", parameter.copied_because);
}

void list_fields(Is<Signature> auto& signature, auto& field) {
  field.required("dims", signature.dims);
  field.required("inputs", signature.inputs);
  field.required("outputs", signature.outputs);
}

void list_fields(Is<Attribute> auto& attribute, auto& field) {
  field.required("name", attribute.name);
  field.required("values", attribute.values);
}

void list_fields(Is<Module> auto& /*module*/, auto& field) { field.blob(); }

void list_fields(Is<Kernel> auto& kernel, auto& field) {
  field.required("name", kernel.name);
  field.optional("module", kernel.module);
  field.optional("attributes", kernel.attributes);
}

void list_fields(Is<VariablePlace> auto& place, auto& field) {
  field.required("module", place.module);
  field.required("name", place.name);
  field.optional("offset", place.offset);
}

void list_fields(Is<StoredPointer> auto& pointer, auto& field) {
  field.required("offset", pointer.offset);
  field.required("buffer", pointer.buffer);
  field.optional("addend", pointer.addend);
}

void list_fields(Is<Buffer> auto& buffer, auto& field) {
  field.optional("name", buffer.name);
  field.required("role", buffer.role);
  field.required("dtype", buffer.dtype);
  field.required("shape", buffer.shape);
  field.hexadecimal("address", buffer.address);
  field.optional("variable", buffer.variable);
  field.optional("pointers", buffer.pointers);
  field.blob();
}

void list_fields(Is<Range> auto& part, auto& field) {
  field.required("offset", part.base);
  field.required("bytes", part.bytes);
}

void list_fields(Is<BufferView> auto& view, auto& field) {
  field.required("buffer", view.buffer);
  field.optional("offset", view.offset);
  field.optional("name", view.name);
  field.required("role", view.role);
  field.required("dtype", view.dtype);
  field.required("shape", view.shape);
  field.optional("origin", view.origin);
  field.optional("withheld", view.withheld);
}

/// Lists the fields of the node's operation.
void list_fields(Is<Node> auto& node, auto& field) {
  visit_op(
      node, [](const EmptyOp&) {},
      [&](Is<KernelOp> auto& op) {
        field.kernel(op.kernel);
        field.required("grid", op.grid);
        field.required("block", op.block);
        field.optional("shared_bytes", op.shared_bytes);
        field.optional("attributes", op.attributes);
      },
      [&](Is<CopyOp> auto& op) {
        field.required("width", op.width);
        field.optional("height", op.height, 1);
        field.optional("depth", op.depth, 1);
        field.optional("target_pitch", op.target_pitch);
        field.optional("source_pitch", op.source_pitch);
        field.optional("target_rows", op.target_rows);
        field.optional("source_rows", op.source_rows);
      },
      [&](Is<FillOp> auto& op) {
        field.required("element_bytes", op.element_bytes);
        field.required("width", op.width);
        field.optional("height", op.height, 1);
        field.optional("pitch", op.pitch);
      },
      [&](Is<ControlOp> auto& op) {
        field.required("kind", op.kind);
        field.optional("max_turns", op.max_turns);
      },
      [](const HostOp&) {});  // the writer refuses host nodes
}

void list_fields(Is<Relocation> auto& relocation, auto& field) {
  field.implied(relocation.node);
  field.required("offset", relocation.offset);
  field.required("source", relocation.source);
  if (has_index(relocation.source)) {
    field.required("index", relocation.index);
  } else {
    field.implied(relocation.index);
  }
  field.optional("addend", relocation.addend);
}

void list_fields(Is<Edge> auto& edge, auto& field) {
  field.required("from", edge.from);
  field.required("to", edge.to);
  field.optional("from_port", edge.from_port);
  field.optional("to_port", edge.to_port);
  field.optional("type", edge.type);
}

void list_fields(Is<Run> auto& run, auto& field) {
  field.required("start", run.start);
  field.required("first", run.first);
  field.optional("step", run.step);
  field.optional("period", run.period, 1);
}

void list_fields(Is<VaryingField> auto& varying, auto& field) {
  field.required("field", varying.field);
  field.required("values", varying.values.runs);
}

void list_fields(Is<Variant> auto& variant, auto& field) {
  field.required("output_shapes", variant.first.outputs);
  field.optional("scratch_bytes", variant.first.arena_bytes);
  field.optional("draws", variant.first.draws);
  field.nodes(variant.first);
  field.required("edges", variant.first.graph.edges);
  field.optional("varying", variant.varying);
}

void list_fields(Is<Tuning> auto& tuning, auto& field) {
  field.optional("chains", tuning.chains, 1);
  field.optional("early_launch", tuning.early_launch);
  field.optional("triggers", tuning.triggers);
  field.optional("captured_ns", tuning.captured_ns);
  field.optional("optimized_ns", tuning.optimized_ns);
  field.optional("captured_scratch_bytes", tuning.captured_arena_bytes);
  field.optional("kept_because", tuning.kept_because);
}

void list_fields(Is<SavedContext> auto& context, auto& field) {
  field.optional("multiprocessors", context.multiprocessors);
  field.optional("stack_bytes", context.limits.stack_bytes);
  field.optional("heap_bytes", context.limits.heap_bytes);
  field.optional("library_buffers", context.library_buffers);
  field.optional("undeclared_buffers", context.undeclared_buffers);
  field.optional("given_sample", context.given_sample);
}

/// Lists what all targets share of a function. These are at the document's top level, or in an item
/// of a bundle's `functions` there.
void list_declaration(Is<SavedFunction> auto& function, bool named, auto& field) {
  if (named) field.required("name", function.name);
  field.required("metadata", function.metadata);
  field.required("signature", function.signature);
}

void list_work(Is<SavedFunction> auto& function, auto& field) {
  field.differences(function);
  field.required("scratch_bytes", function.arena_bytes);
  field.variants(function);
  field.required("variant_of", function.variant_of.runs);
  field.required("place_of", function.place_of.runs);
  field.tunings(function);
  field.sample(function);
}

/// Lists the fields of an item of a target's `functions`.
void list_member(Is<SavedFunction> auto& function, auto& field) {
  field.required("kernels", function.kernels);
  field.required("views", function.views);
  list_work(function, field);
  field.optional("given_sample", function.given_sample);
}

/// Lists the fields of a target.
void list_fields(Is<Package> auto& package, auto& field) {
  field.required("architecture", package.target);
  field.required("modules", package.code.modules);
  field.required("kernels", package.code.kernels);
  field.required("buffers", package.buffers);
  if (package.bundle) return field.functions(package.functions);
  list_work(package.only_function(), field);
}

/// A type that is a JSON object of its `list_fields`.
template <class T>
concept Record = requires(T& record, int& field) { list_fields(record, field); };

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
