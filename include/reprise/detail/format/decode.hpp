#pragma once

// Reads a package out of JSON. It checks types and ranges; how the parts fit together is for
// `validate`.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/checksum.hpp>
#include <reprise/detail/format/document.hpp>
#include <reprise/detail/format/fields.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/targets.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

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

/// Parameters are most of a file's JSON outside its blobs, so digits are decoded with a table.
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

/// Reads one JSON object.
class Decoder {
 public:
  /// Later fields refer to the dimensions and the kernels of `package` and its `function`, which
  /// are being filled.
  Decoder(JsonValue in, Document& document, const Package& package, const SavedFunction& function)
      : in_(in), document_(document), package_(package), function_(function) {}

  // See fields.hpp.
  void required(const char* key, auto& value) const { read(in_[key], value); }
  template <class T>
  void optional(const char* key, T& value, int usual = 0) const {
    if (const std::optional<JsonValue> found = in_.find(key)) return read(*found, value);
    if constexpr (std::integral<T>) value = static_cast<T>(usual);
  }
  template <std::unsigned_integral Integer>
  void hexadecimal(const char* key, Integer& value) const {
    value = in_[key].template hexadecimal<Integer>();
  }
  static void implied(std::uint32_t /*value*/) {}
  static void blob() {}  // `blobs_of` reads them all

  /// Reads a kernel's index. The name beside it is only for people, but is checked so that it
  /// cannot mislead them.
  void kernel(std::uint32_t& index) const {
    required("kernel", index);
    const std::vector<Kernel>& kernels = package_.code.kernels;
    const JsonValue name = in_["name"];
    std::size_t place = index;
    if (package_.bundle)
      place = index < function_.kernels.size() ? function_.kernels[index] : kernels.size();
    if (place >= kernels.size() || kernels[place].name != name.string())
      in_.refuse(text("runs kernel ", index, ", which is not ", excerpt(name.string())));
  }

  void nodes(Plan& plan) const {
    for (const JsonValue& in : in_["nodes"].items()) {
      const auto id = in["id"].integer<std::uint32_t>();
      if (id != plan.graph.nodes.size()) in.refuse(text("has id ", id, ", not its position"));
      Node& node = plan.graph.nodes.emplace_back(blank_node(in["op"]));
      read(in, node);
      if (const auto params = in.find("params")) node.params = decode_params(*params, document_);
      std::vector<Relocation> relocations;
      inner(in).optional("relocations", relocations);
      for (const Relocation& each : relocations) plan.relocations.emplace_back(each).node = id;
    }
  }

  void differences(SavedFunction& function) const {
    optional("metadata", function.metadata);
    const std::optional<JsonValue> in = in_.find("copied_because");
    if (!in) return;
    const std::vector<JsonValue> reasons = in->items();
    Signature& signature = function.signature;
    if (reasons.size() != signature.inputs.size() + signature.outputs.size())
      in->refuse("does not have a string for each input and output");
    auto next = reasons.begin();
    for (auto* parameters : {&signature.inputs, &signature.outputs}) {
      for (Parameter& parameter : *parameters) read(*next++, parameter.copied_because);
    }
  }

  void variants(Function& function) const {
    if (document_.variants_in() == VariantsIn::json) required("variants", function.variants.edit());
  }

  void tunings(Function& function) const {
    if (!in_.find("tunings") && !in_.find("tunings_crc32c")) return;
    required("tunings", function.tunings);
    if (in_["tunings_crc32c"].hexadecimal<std::uint32_t>() != checksum(function.tunings))
      in_["tunings"].refuse("does not match its checksum");
  }

  /// Leaves the inputs and the outcomes' contents empty.
  void sample(SavedFunction& function) const {
    const std::optional<JsonValue> in = in_.find("sample");
    if (!in) return;
    Sample& call = function.sample.emplace();
    inner(*in).required("shape", call.shape);
    inner(*in).optional("tolerance", call.tolerance);
    call.inputs.resize((*in)["inputs"].items().size());
    for (const JsonValue& outcome : (*in)["outcomes"].items())
      inner(outcome).hexadecimal("crc32c", function.outcomes.emplace_back().crc32c);
  }

  /// The document has declared them already.
  void functions(std::vector<SavedFunction>& all) const {
    const std::vector<JsonValue> members = in_["functions"].items();
    if (members.size() != all.size()) {
      in_.refuse(text("has ", counted(members.size(), "function"), ", and the document declares ",
                      all.size()));
    }
    for (std::size_t i = 0; i < all.size(); ++i) {
      const Decoder fields(members[i], document_, package_, all[i]);
      list_member(all[i], fields);
    }
  }

 private:
  [[nodiscard]] Decoder inner(JsonValue in) const { return {in, document_, package_, function_}; }

  static Node blank_node(JsonValue name) {
    const auto kinds = std::span(blank_nodes());
    std::array<std::string_view, decltype(kinds)::extent> names{};
    std::ranges::transform(kinds, names.begin(), [](const Node& n) { return traits_of(n).name; });
    return kinds[name.one_of(names)];
  }

  static std::vector<std::int64_t> integers(JsonValue in) {
    return in.list([](JsonValue item) { return item.integer<std::int64_t>(); });
  }

  static void read(JsonValue in, bool& flag) { flag = in.boolean(); }
  template <std::integral Integer>
  static void read(JsonValue in, Integer& number) {
    number = in.integer<Integer>();
  }
  static void read(JsonValue in, double& number) { number = in.real(); }
  static void read(JsonValue in, std::string& string) { string = in.string(); }
  static void read(JsonValue in, Metadata& metadata) { metadata = in.strings_by_key(); }
  static void read(JsonValue in, DType& dtype) {
    dtype = static_cast<DType>(in.one_of(dtype_names));
  }
  static void read(JsonValue in, Role& role) { role = static_cast<Role>(in.one_of(role_names)); }
  static void read(JsonValue in, Origin& origin) {
    origin = static_cast<Origin>(in.one_of(origin_names));
  }
  static void read(JsonValue in, Control& kind) {
    kind = static_cast<Control>(in.one_of(control_names));
  }
  static void read(JsonValue in, Source& source) {
    source = static_cast<Source>(in.one_of(source_names));
  }

  static void read(JsonValue in, std::vector<Trigger>& triggers) {
    for (const char digit : in.string()) {
      const std::size_t number = digit_values[bits_as<std::uint8_t>(digit)];
      if (number >= all_triggers.size()) in.refuse("is not made of the digits 0, 1 and 2");
      triggers.push_back(all_triggers[number]);
    }
  }

  static void read(JsonValue in, Shape& shape) {
    const std::vector<std::int64_t> sizes = integers(in);
    try {
      shape = Shape(sizes);
    } catch (const ArgumentError&) {
      in.refuse("has a negative size, or too many axes or elements");
    }
  }

  static void read(JsonValue in, std::array<std::uint32_t, 3>& launch_size) {
    const auto sizes = in.list([](JsonValue size) { return size.integer<std::uint32_t>(); });
    if (sizes.size() != 3) in.refuse(text("has ", counted(sizes.size(), "size"), ", not 3"));
    std::ranges::copy(sizes, launch_size.begin());
  }

  static Dim dim_in(JsonValue in) {
    const JsonValue name = in["name"];
    const auto opt = in["opt"].integer<std::int64_t>();
    try {
      if (const std::optional<JsonValue> listed = in.find("sizes")) {
        std::vector<std::int64_t> sizes = integers(*listed);
        sizes.insert(sizes.begin(), opt);
        return Dim::of(name.string(), std::move(sizes));
      }
      const std::optional<JsonValue> step = in.find("step");
      const auto min = in["min"].integer<std::int64_t>();
      return Dim(name.string(), min, opt, in["max"].integer<std::int64_t>())
          .step(step ? step->integer<std::int64_t>() : 1);
    } catch (const ArgumentError& error) {
      in.refuse(text("is refused, as ", error.what()));
    }
  }
  static void read(JsonValue in, std::vector<Dim>& dims) { dims = in.list(dim_in); }

  void read(JsonValue in, Axis& axis) const {
    const std::vector<Dim>& dims = function_.signature.dims;
    if (!in.is_object()) {
      axis.min = axis.max = in.integer<std::int64_t>();
    } else if (const std::optional<JsonValue> dim = in.find("dim")) {
      const auto i = dim->integer<std::size_t>();
      if (i >= dims.size()) dim->refuse(text("is ", i, " of ", counted(dims.size(), "dim")));
      axis = {dims[i].min(), dims[i].max(), i};
    } else {
      axis = {in["min"].integer<std::int64_t>(), in["max"].integer<std::int64_t>()};
    }
  }

  void read(JsonValue in, Record auto& record) const {
    if (!in.is_object()) in.expected("an object");
    const Decoder fields = inner(in);
    list_fields(record, fields);
  }
  template <class T>
  void read(JsonValue in, std::optional<T>& value) const {
    read(in, value.emplace());
  }
  template <class T>
  void read(JsonValue in, std::vector<T>& items) const {
    const std::vector<JsonValue> all = in.items();
    items.reserve(all.size());
    for (const JsonValue& item : all) read(item, items.emplace_back());
  }

  JsonValue in_;
  Document& document_;
  const Package& package_;
  const SavedFunction& function_;
};

/// Only what tells a target from the others. Its checksums cover this, once it is chosen.
inline Target decode_target(JsonValue target) {
  const std::optional<JsonValue> context = target.find("context");
  const auto count = context ? context->find("multiprocessors") : std::nullopt;
  return {target["architecture"].string(), count ? count->integer<std::uint32_t>() : 0};
}

/// Decodes one target, but leaves empty what blobs hold: the modules' images, the samples'
/// contents, and perhaps the variants.
inline Package decode_package(Document& document, JsonValue target) {
  Package package;
  package.bundle = document.lists(Feature::bundle);
  const JsonValue root = document.root();
  const std::vector<JsonValue> declarations =
      package.bundle ? root["functions"].items() : std::vector<JsonValue>(1, root);
  if (declarations.empty()) root["functions"].refuse("is empty");
  for (const JsonValue& declaration : declarations) {
    SavedFunction& function = package.functions.emplace_back();
    const Decoder fields(declaration, document, package, function);
    list_declaration(function, package.bundle, fields);
  }
  const Decoder fields(target, document, package, package.functions.front());
  list_fields(package, fields);
  fields.optional("context", package.context);
  return package;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
