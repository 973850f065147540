#pragma once

// Prints the parts of a valid program as JSON. decode.hpp is the way back.

#include <reprise/detail/format/json_text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>

namespace reprise::detail::file_format {

inline std::string encode_dim(const Dim& dim) {
  JsonObject out;
  out.string("name", dim.name());
  if (!dim.listed().empty()) {
    return out.integer("opt", dim.opt()).json("sizes", json_integers(dim.listed())).str();
  }
  out.integer("min", dim.min()).integer("opt", dim.opt()).integer("max", dim.max());
  return out.integer_unless(1, "step", dim.step()).str();
}

inline std::string encode_axis(const Axis& axis) {
  if (axis.dim) return JsonObject().integer("dim", *axis.dim).str();
  if (axis.min == axis.max) return json_integer(axis.min);
  return JsonObject().integer("min", axis.min).integer("max", axis.max).str();
}

inline std::string encode_parameter(const Parameter& parameter) {
  JsonObject out;
  out.string("name", parameter.name).string("dtype", name_of(parameter.dtype));
  out.json("shape", json_array(parameter.shape, encode_axis));
  if (parameter.scalar) out.json("scalar", "true");
  if (parameter.in_place) out.json("in_place", "true");
  if (!parameter.copied_because.empty()) out.string("copied_because", parameter.copied_because);
  return out.str();
}

inline std::string encode_signature(const Signature& signature) {
  return JsonObject()
      .json("dims", json_array(signature.dims, encode_dim))
      .json("inputs", json_array(signature.inputs, encode_parameter))
      .json("outputs", json_array(signature.outputs, encode_parameter))
      .str();
}

inline std::string encode_attribute(const Attribute& attribute) {
  return JsonObject()
      .string("name", attribute.name)
      .json("values", json_integers(attribute.values))
      .str();
}

inline std::string encode_kernel(const Kernel& kernel) {
  JsonObject out;
  out.string("name", kernel.name);
  if (kernel.module) out.integer("module", *kernel.module);
  return out.array_if_any("attributes", kernel.attributes, encode_attribute).str();
}

inline std::string encode_series(const Series& series) {
  return json_array(series.runs, [](const Run& run) {
    JsonObject out;
    out.integer("start", run.start).integer("first", run.first);
    return out.integer_unless(0, "step", run.step).integer_unless(1, "period", run.period).str();
  });
}

/// Spaces part the words, so that a person can count offsets.
inline std::string encode_params(const Bytes& params) {
  std::string result;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (i != 0 && i % 8 == 0) result += ' ';
    result += hex(std::to_integer<std::uint64_t>(params[i]), 2);
  }
  return result;
}

inline std::string encode_relocation(const Relocation& relocation) {
  JsonObject out;
  out.integer("offset", relocation.offset).string("source", name_in_file(relocation.source));
  if (has_index(relocation.source)) out.integer("index", relocation.index);
  return out.integer_unless(0, "addend", relocation.addend).str();
}

inline std::string encode_node(const Node& node, std::uint32_t id,
                               std::span<const Relocation> relocations, const Code& code) {
  JsonObject out;
  out.integer("id", id).string("op", name_in_file(node));
  if (const auto* k = std::get_if<KernelOp>(&node.op)) {
    out.integer("kernel", k->kernel).string("name", code.kernels[k->kernel].name);
    out.json("grid", json_integers(k->grid)).json("block", json_integers(k->block));
    out.integer_unless(0, "shared_bytes", k->shared_bytes);
    out.array_if_any("attributes", k->attributes, encode_attribute);
  } else if (const auto* c = std::get_if<CopyOp>(&node.op)) {
    out.integer("width", c->width)
        .integer_unless(1, "height", c->height)
        .integer_unless(1, "depth", c->depth)
        .integer_unless(0, "target_pitch", c->target_pitch)
        .integer_unless(0, "source_pitch", c->source_pitch)
        .integer_unless(0, "target_rows", c->target_rows)
        .integer_unless(0, "source_rows", c->source_rows);
  } else if (const auto* f = std::get_if<FillOp>(&node.op)) {
    out.integer("element_bytes", f->element_bytes).integer("width", f->width);
    out.integer_unless(1, "height", f->height).integer_unless(0, "pitch", f->pitch);
  }
  if (!node.params.empty()) out.string("params", encode_params(node.params));
  return out.array_if_any("relocations", relocations, encode_relocation).str();
}

inline std::string encode_edge(const Edge& edge) {
  return JsonObject()
      .integer("from", edge.from)
      .integer("to", edge.to)
      .integer_unless(0, "from_port", edge.from_port)
      .integer_unless(0, "to_port", edge.to_port)
      .integer_unless(0, "type", edge.type)
      .str();
}

inline std::string encode_variant(const Variant& variant, const Code& code) {
  const Plan& plan = variant.first;
  std::uint32_t id = 0;
  auto next = plan.relocations.begin();
  const auto node = [&](const Node& each) {
    const auto first = next;
    next = std::find_if(first, plan.relocations.end(), [&](const auto& r) { return r.node != id; });
    return encode_node(each, id++, {first, next}, code);
  };
  const auto varying = [](const VaryingField& each) {
    return JsonObject()
        .integer("field", each.field)
        .json("values", encode_series(each.values))
        .str();
  };
  return JsonObject()
      .json("output_shapes", json_array(plan.outputs, json_integers<Shape>))
      .integer_unless(0, "scratch_bytes", plan.scratch_bytes)
      .integer_unless(0, "draws", plan.draws)
      .json("nodes", json_array(plan.graph.nodes, node))
      .json("edges", json_array(plan.graph.edges, encode_edge))
      .array_if_any("varying", variant.varying, varying)
      .str();
}

inline std::string encode_pointer(const StoredPointer& pointer) {
  JsonObject out;
  out.integer("offset", pointer.offset).integer("buffer", pointer.buffer);
  return out.integer_unless(0, "addend", pointer.addend).str();
}

inline std::string encode_buffer(const Buffer& buffer, std::size_t blob) {
  JsonObject out;
  if (!buffer.name.empty()) out.string("name", buffer.name);
  out.string("role", name_in_file(buffer.role)).string("dtype", name_of(buffer.dtype));
  out.json("shape", json_integers(buffer.shape)).string("address", hex(buffer.address, 16));
  if (buffer.variable) {
    JsonObject place;
    place.integer("module", buffer.variable->module).string("name", buffer.variable->name);
    out.json("variable", place.integer_unless(0, "offset", buffer.variable->offset).str());
  }
  return out.array_if_any("pointers", buffer.pointers, encode_pointer).integer("blob", blob).str();
}

/// Its blobs are numbered from `blob`.
inline std::string encode_sample(const Sample& sample, std::size_t blob) {
  const auto input = [&](const Bytes&) { return JsonObject().integer("blob", blob++).str(); };
  const auto outcome = [&](const Outcome& each) {
    JsonObject out;
    out.string("crc32c", hex(each.crc32c, 8));
    if (sample.tolerance) out.integer("blob", blob++);
    return out.str();
  };
  JsonObject out;
  out.integer("shape", sample.shape);
  if (sample.tolerance) out.json("tolerance", json_real(*sample.tolerance));
  out.json("inputs", json_array(sample.inputs, input));
  if (sample.outcomes) out.json("outcomes", json_array(*sample.outcomes, outcome));
  return out.str();
}

/// All of a target but its checksum. Blobs are numbered in the order in which `checksum` takes
/// them.
inline JsonObject encode_target(const Program& program, const Code& code) {
  std::size_t blobs = 0;
  const auto module = [&](const Module&) { return JsonObject().integer("blob", blobs++).str(); };
  const auto buffer = [&](const Buffer& each) { return encode_buffer(each, blobs++); };
  const auto variant = [&](const Variant& each) { return encode_variant(each, code); };

  JsonObject out;
  out.string("architecture", program.target);
  out.json("modules", json_array(code.modules, module));
  out.json("kernels", json_array(code.kernels, encode_kernel));
  out.json("buffers", json_array(program.buffers, buffer));
  out.integer("scratch_bytes", program.scratch_bytes);
  out.json("variants", json_array(program.variants, variant));
  out.json("variant_of", encode_series(program.variant_of));
  out.json("place_of", encode_series(program.place_of));
  if (program.sample) out.json("sample", encode_sample(*program.sample, blobs));
  return out;
}

/// The document up to its blobs, left open. It ends with the target's checksum, as zeros.
inline std::string encode_head(const Program& program, const Code& code,
                               const std::optional<WeightsRecord>& weights) {
  JsonObject metadata;
  for (const auto& [key, value] : program.metadata) metadata.string(key, value);
  const std::string target = encode_target(program, code).string("crc32c", hex(0, 8)).str();
  JsonObject out;
  out.string("format", format_name).integer("version", format_version);
  if (weights) {
    JsonObject record;
    record.string("file", weights->file).integer("bytes", weights->bytes);
    record.string("header_crc32c", hex(weights->header_crc32c, 8));
    out.json("requires", enclose('[', {json_string(weights_feature)}, ']'));
    out.json("weights", record.str());
  } else {
    out.json("requires", "[]");
  }
  out.json("metadata", metadata.str()).json("signature", encode_signature(program.signature));
  std::string head = out.json("targets", enclose('[', {target}, ']')).str();
  head.erase(head.rfind('\n'));
  return head;
}

}  // namespace reprise::detail::file_format
