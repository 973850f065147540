#pragma once

// Reads the parts of a program out of JSON. It checks types and ranges; how the parts fit together
// is for `validate`.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/document.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/error.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::detail::file_format {

inline std::vector<std::int64_t> decode_integers(JsonValue in) {
  return in.list([](JsonValue item) { return item.integer<std::int64_t>(); });
}

inline DType decode_dtype(JsonValue in) { return static_cast<DType>(in.one_of(dtype_names)); }

inline Shape decode_shape(JsonValue in) {
  const std::vector<std::int64_t> sizes = decode_integers(in);
  try {
    return Shape(sizes);
  } catch (const ArgumentError&) {
    in.refuse("has a negative size, or too many axes or elements");
  }
}

inline Dim decode_dim(JsonValue in) {
  const JsonValue named = in["name"];  // g++ 13 takes a reference through a temporary to dangle
  const std::string& name = named.string();
  const auto opt = in["opt"].integer<std::int64_t>();
  try {
    if (const std::optional<JsonValue> listed = in.find("sizes")) {
      std::vector<std::int64_t> sizes = decode_integers(*listed);
      sizes.insert(sizes.begin(), opt);
      return Dim::of(name, std::move(sizes));
    }
    std::int64_t step = 0;
    in.read_or(1, "step", step);
    return Dim(name, in["min"].integer<std::int64_t>(), opt, in["max"].integer<std::int64_t>())
        .step(step);
  } catch (const ArgumentError& error) {
    in.refuse(text("is refused, as ", error.what()));
  }
}

inline Axis decode_axis(JsonValue in, const std::vector<Dim>& dims) {
  if (!in.is_object()) return {in.integer<std::int64_t>(), in.integer<std::int64_t>()};
  if (const std::optional<JsonValue> dim = in.find("dim")) {
    const auto index = dim->integer<std::size_t>();
    if (index >= dims.size()) dim->refuse(text("is ", index, " of ", counted(dims.size(), "dim")));
    return {dims[index].min(), dims[index].max(), index};
  }
  return {in["min"].integer<std::int64_t>(), in["max"].integer<std::int64_t>()};
}

inline Signature decode_signature(JsonValue in) {
  Signature signature;
  signature.dims = in["dims"].list(decode_dim);
  const auto parameter = [&](JsonValue each) {
    Parameter result;
    result.name = each["name"].string();
    result.dtype = decode_dtype(each["dtype"]);
    result.shape = each["shape"].list([&](JsonValue a) { return decode_axis(a, signature.dims); });
    result.scalar = each.flag("scalar");
    result.in_place = each.flag("in_place");
    result.copied_because = each.string_if_any("copied_because");
    return result;
  };
  signature.inputs = in["inputs"].list(parameter);
  signature.outputs = in["outputs"].list(parameter);
  return signature;
}

inline Attribute decode_attribute(JsonValue in) {
  Attribute attribute;
  attribute.name = in["name"].string();
  attribute.values = decode_integers(in["values"]);
  return attribute;
}

inline Kernel decode_kernel(JsonValue in) {
  Kernel kernel;
  kernel.name = in["name"].string();
  if (const auto module = in.find("module")) kernel.module = module->integer<std::uint32_t>();
  kernel.attributes = in.list_if_any("attributes", decode_attribute);
  return kernel;
}

inline StoredPointer decode_pointer(JsonValue in) {
  StoredPointer pointer;
  in.read("offset", pointer.offset);
  in.read("buffer", pointer.buffer);
  in.read_or(0, "addend", pointer.addend);
  return pointer;
}

inline Buffer decode_buffer(JsonValue in) {
  Buffer buffer;
  buffer.name = in.string_if_any("name");
  buffer.role = static_cast<Role>(in["role"].one_of(role_names));
  buffer.dtype = decode_dtype(in["dtype"]);
  buffer.shape = decode_shape(in["shape"]);
  buffer.address = in["address"].hexadecimal<Address>();
  if (const std::optional<JsonValue> variable = in.find("variable")) {
    VariablePlace& place = buffer.variable.emplace();
    variable->read("module", place.module);
    place.name = (*variable)["name"].string();
    variable->read_or(0, "offset", place.offset);
  }
  buffer.pointers = in.list_if_any("pointers", decode_pointer);
  return buffer;
}

/// Leaves the inputs and the outcomes' contents empty.
inline Sample decode_sample(JsonValue in) {
  Sample sample;
  in.read("shape", sample.shape);
  if (const auto tolerance = in.find("tolerance")) sample.tolerance = tolerance->real();
  sample.inputs.resize(in["inputs"].items().size());
  sample.outcomes = in["outcomes"].list(
      [](JsonValue each) { return Outcome{each["crc32c"].hexadecimal<std::uint32_t>()}; });
  return sample;
}

inline Series decode_series(JsonValue in) {
  return {in.list([](JsonValue each) {
    Run run;
    each.read("start", run.start);
    each.read("first", run.first);
    each.read_or(0, "step", run.step);
    each.read_or(1, "period", run.period);
    return run;
  })};
}

/// For each character its value as a hexadecimal digit, or else 16.
inline constexpr auto digit_values = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(16);
  for (std::uint8_t value = 0; value < 16; ++value) {
    values[static_cast<std::uint8_t>("0123456789abcdef"[value])] = value;
    values[static_cast<std::uint8_t>("0123456789ABCDEF"[value])] = value;
  }
  return values;
}();

/// Parameters are most of a file's head, so this goes by table.
inline Bytes decode_params(JsonValue in, Document& document) {
  const std::string digits = unescaped(document.take_lifted(in));
  const auto value_at = [&](std::size_t at) {
    return digit_values[bits_as<std::uint8_t>(digits[at])];
  };
  Bytes params(digits.size() / 2);
  std::size_t count = 0;
  for (std::size_t at = 0; at < digits.size(); ++at) {
    if (digits[at] == ' ') continue;
    const unsigned high = value_at(at);
    const unsigned low = value_at(++at);  // perhaps the string's terminator
    if ((high | low) >= 16) in.refuse("is not pairs of hexadecimal digits");
    params[count++] = static_cast<std::byte>(high << 4 | low);
  }
  params.resize(count);
  return params;
}

inline std::array<std::uint32_t, 3> decode_launch_size(JsonValue in) {
  const auto sizes = in.list([](JsonValue size) { return size.integer<std::uint32_t>(); });
  if (sizes.size() != 3) in.refuse(text("has ", counted(sizes.size(), "size"), ", not 3"));
  return {sizes[0], sizes[1], sizes[2]};
}

inline KernelOp decode_launch(JsonValue in, const std::vector<Kernel>& kernels) {
  KernelOp op;
  in.read("kernel", op.kernel);
  // The name is there for people, and must not mislead them.
  if (op.kernel >= kernels.size() || kernels[op.kernel].name != in["name"].string()) {
    in.refuse(text("runs kernel ", op.kernel, ", which is not ", excerpt(in["name"].string())));
  }
  op.grid = decode_launch_size(in["grid"]);
  op.block = decode_launch_size(in["block"]);
  in.read_or(0, "shared_bytes", op.shared_bytes);
  op.attributes = in.list_if_any("attributes", decode_attribute);
  return op;
}

inline Node decode_node(JsonValue in, const std::vector<Kernel>& kernels, Document& document) {
  Node node;
  const std::string_view op = op_names[in["op"].one_of(op_names)];
  if (op == "kernel") {
    node.op = decode_launch(in, kernels);
  } else if (op == "copy") {
    CopyOp& copy = node.op.emplace<CopyOp>();
    in.read("width", copy.width);
    in.read_or(1, "height", copy.height);
    in.read_or(1, "depth", copy.depth);
    in.read_or(0, "target_pitch", copy.target_pitch);
    in.read_or(0, "source_pitch", copy.source_pitch);
    in.read_or(0, "target_rows", copy.target_rows);
    in.read_or(0, "source_rows", copy.source_rows);
  } else if (op == "fill") {
    FillOp& fill = node.op.emplace<FillOp>();
    in.read("element_bytes", fill.element_bytes);
    in.read("width", fill.width);
    in.read_or(1, "height", fill.height);
    in.read_or(0, "pitch", fill.pitch);
  }
  if (const auto params = in.find("params")) node.params = decode_params(*params, document);
  return node;
}

/// All but the node, which is the one that lists it.
inline Relocation decode_relocation(JsonValue in) {
  Relocation relocation;
  in.read("offset", relocation.offset);
  relocation.source = static_cast<Source>(in["source"].one_of(source_names));
  if (has_index(relocation.source)) in.read("index", relocation.index);
  in.read_or(0, "addend", relocation.addend);
  return relocation;
}

inline Edge decode_edge(JsonValue in) {
  Edge edge;
  in.read("from", edge.from);
  in.read("to", edge.to);
  in.read_or(0, "from_port", edge.from_port);
  in.read_or(0, "to_port", edge.to_port);
  in.read_or(0, "type", edge.type);
  return edge;
}

inline Variant decode_variant(JsonValue in, const std::vector<Kernel>& kernels,
                              Document& document) {
  Variant variant;
  Plan& plan = variant.first;
  plan.outputs = in["output_shapes"].list(decode_shape);
  in.read_or(0, "scratch_bytes", plan.scratch_bytes);
  in.read_or(0, "draws", plan.draws);
  for (const JsonValue& node : in["nodes"].items()) {
    const auto id = node["id"].integer<std::uint32_t>();
    if (id != plan.graph.nodes.size()) node.refuse(text("has id ", id, ", not its position"));
    plan.graph.nodes.push_back(decode_node(node, kernels, document));
    for (Relocation relocation : node.list_if_any("relocations", decode_relocation)) {
      relocation.node = id;
      plan.relocations.push_back(relocation);
    }
  }
  plan.graph.edges = in["edges"].list(decode_edge);
  variant.varying = in.list_if_any("varying", [](JsonValue each) {
    return VaryingField{each["field"].integer<std::uint64_t>(), decode_series(each["values"])};
  });
  return variant;
}

/// Leaves the images empty.
inline Code decode_code(JsonValue target) {
  Code code;
  code.modules.resize(target["modules"].items().size());
  code.kernels = target["kernels"].list(decode_kernel);
  return code;
}

inline Program decode_program(Document& document, JsonValue target, const Code& code) {
  Program program;
  program.metadata = document.root()["metadata"].strings_by_key();
  program.signature = decode_signature(document.root()["signature"]);
  program.target = target["architecture"].string();
  program.buffers = target["buffers"].list(decode_buffer);
  target.read("scratch_bytes", program.scratch_bytes);
  program.variants = target["variants"].list(
      [&](JsonValue each) { return decode_variant(each, code.kernels, document); });
  program.variant_of = decode_series(target["variant_of"]);
  program.place_of = decode_series(target["place_of"]);
  if (const auto sample = target.find("sample")) program.sample = decode_sample(*sample);
  return program;
}

}  // namespace reprise::detail::file_format
