#pragma once

// Prints a valid package as JSON. decode.hpp reads it.

#include <reprise/detail/format/checksum.hpp>
#include <reprise/detail/format/features.hpp>
#include <reprise/detail/format/fields.hpp>
#include <reprise/detail/format/json_text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/package.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// Spaces separate the words, so that a person can count offsets.
inline std::string encode_params(const Bytes& params) {
  std::string result;
  for (std::size_t i = 0; i < params.size(); ++i) {
    if (i != 0 && i % 8 == 0) result += ' ';
    result += hex(std::to_integer<std::uint64_t>(params[i]), 2);
  }
  return result;
}

/// Prints one JSON object.
class Encoder {
 public:
  /// What all the objects of a target share.
  struct Shared {
    const std::vector<Kernel>& kernels;
    VariantsIn variants_in;
    const SavedFunction* declared =
        nullptr;                            ///< The document's form of the target's next function.
    const std::size_t* blob = nullptr;      ///< The number of its next blob, in `checksum`'s order.
    const SavedFunction* member = nullptr;  ///< The function of a bundle that is being printed.
  };

  explicit Encoder(Shared& shared) : shared_(shared) {}

  [[nodiscard]] JsonObject& object() noexcept { return out_; }

  // See fields.hpp.
  void required(const char* key, const auto& value) { out_.json(key, print(value)); }
  template <class T>
  void optional(const char* key, const T& value, int usual = 0) {
    if constexpr (std::integral<T>) {
      if (value != static_cast<T>(usual)) required(key, value);
    } else if (value != T{}) {
      required(key, value);
    }
  }
  template <std::unsigned_integral Integer>
  void hexadecimal(const char* key, Integer value) {
    out_.string(key, hex(value, 2 * sizeof value));
  }
  static void implied(std::uint32_t /*value*/) {}
  void kernel(std::uint32_t index) {
    const std::uint32_t place = shared_.member ? shared_.member->kernels[index] : index;
    out_.integer("kernel", index).string("name", shared_.kernels[place].name);
  }
  void blob() { out_.integer("blob", *shared_.blob++); }

  void nodes(const Plan& plan) {
    std::uint32_t id = 0;
    const auto print_node = [&](const Node& node) {
      Encoder fields(shared_);
      fields.out_.integer("id", id).string("op", traits_of(node).name);
      list_fields(node, fields);
      if (!node.params.empty()) fields.out_.string("params", encode_params(node.params));
      const auto own = std::ranges::equal_range(plan.relocations, id++, {}, &Relocation::node);
      if (!own.empty()) fields.out_.json("relocations", print_list(own));
      return fields.out_.str();
    };
    out_.json("nodes", json_array(plan.graph.nodes, print_node));
  }

  void differences(const SavedFunction& function) {
    const SavedFunction& declared = *shared_.declared++;
    if (function.metadata != declared.metadata) required("metadata", function.metadata);
    if (function.signature == declared.signature) return;
    std::vector<std::string> reasons;
    for (const auto* parameters : {&function.signature.inputs, &function.signature.outputs}) {
      for (const Parameter& parameter : *parameters) reasons.push_back(parameter.copied_because);
    }
    required("copied_because", reasons);
  }

  void variants(const Function& function) {
    if (shared_.variants_in == VariantsIn::json) return required("variants", *function.variants);
    Encoder fields(shared_);
    fields.blob();
    out_.json("variants", fields.out_.str());
  }

  void tunings(const Function& function) {
    if (function.tunings.empty()) return;
    required("tunings", function.tunings);
    hexadecimal("tunings_crc32c", checksum(function.tunings));
  }

  void sample(const SavedFunction& function) {
    if (!function.sample) return;
    const Sample& call = *function.sample;
    const auto input = [&](const Bytes& /*contents*/) {
      Encoder fields(shared_);
      fields.blob();
      return fields.out_.str();
    };
    const auto outcome = [&](const Outcome& each) {
      Encoder fields(shared_);
      fields.hexadecimal("crc32c", each.crc32c);
      if (call.tolerance) fields.blob();
      return fields.out_.str();
    };
    JsonObject out;
    out.integer("shape", call.shape);
    if (call.tolerance) out.json("tolerance", json_real(*call.tolerance));
    out.json("inputs", json_array(call.inputs, input));
    out_.json("sample", out.json("outcomes", json_array(function.outcomes, outcome)).str());
  }

  void functions(const std::vector<SavedFunction>& all) {
    const auto print_member = [&](const SavedFunction& function) {
      shared_.member = &function;
      Encoder fields(shared_);
      list_member(function, fields);
      return fields.out_.str();
    };
    out_.json("functions", json_array(all, print_member));
  }

 private:
  static std::string print(bool flag) { return flag ? "true" : "false"; }
  static std::string print(std::integral auto number) { return json_integer(number); }
  static std::string print(const std::string& string) { return json_string(string); }
  static std::string print(DType dtype) { return json_string(name_of(dtype)); }
  static std::string print(Role role) { return json_string(name_in_file(role)); }
  static std::string print(Origin origin) { return json_string(name_in_file(origin)); }
  static std::string print(Feature feature) { return json_string(name_in_file(feature)); }
  static std::string print(Control kind) { return json_string(name_in_file(kind)); }
  static std::string print(Source source) { return json_string(name_in_file(source)); }
  static std::string print(const std::vector<Trigger>& triggers) {
    std::string digits;
    for (const Trigger each : triggers) digits += hex(static_cast<std::uint64_t>(each), 1);
    return json_string(digits);
  }
  static std::string print(const Shape& shape) { return json_integers(shape); }
  static std::string print(const std::array<std::uint32_t, 3>& size) { return json_integers(size); }

  static std::string print(const Metadata& metadata) {
    JsonObject out;
    for (const auto& [key, value] : metadata) out.string(key, value);
    return out.str();
  }

  static std::string print(const Dim& dim) {
    JsonObject out;
    out.string("name", dim.name());
    if (!dim.listed().empty()) {
      return out.integer("opt", dim.opt()).json("sizes", json_integers(dim.listed())).str();
    }
    out.integer("min", dim.min()).integer("opt", dim.opt()).integer("max", dim.max());
    if (dim.step() != 1) out.integer("step", dim.step());
    return out.str();
  }

  static std::string print(const Axis& axis) {
    if (axis.dim) return JsonObject().integer("dim", *axis.dim).str();
    if (axis.min == axis.max) return json_integer(axis.min);
    return JsonObject().integer("min", axis.min).integer("max", axis.max).str();
  }

  std::string print(const Record auto& record) {
    Encoder fields(shared_);
    list_fields(record, fields);
    return fields.out_.str();
  }
  template <class T>
  std::string print(const std::optional<T>& value) {
    return print(*value);
  }
  template <class T>
  std::string print(const std::vector<T>& items) {
    return print_list(items);
  }
  template <class Items>
  std::string print_list(const Items& items) {
    return json_array(items, [&](const auto& item) { return this->print(item); });
  }

  Shared& shared_;
  JsonObject out_;
};

/// The document up to its blobs, without the closing brace. `blobs` has the numbers of those that
/// each target uses. Each target's checksum is left as zeros.
inline std::string encode_head(Packages packages, std::span<const std::vector<std::size_t>> blobs,
                               const std::optional<WeightsRecord>& weights) {
  const Package& package = *packages.front();
  Encoder::Shared shared{package.code.kernels, place_for_variants(packages)};
  Encoder document(shared);
  JsonObject& out = document.object();
  out.string("format", format_name).integer("version", format_version);
  document.required("requires", features_of(packages, weights.has_value()));
  if (weights) {
    JsonObject record;
    record.string("file", weights->file).integer("bytes", weights->bytes);
    record.string("header_crc32c", hex(weights->header_crc32c, 8));
    out.json("weights", record.str());
  }
  if (package.bundle) {
    const auto declare = [&](const SavedFunction& function) {
      Encoder fields(shared);
      list_declaration(function, true, fields);
      return fields.object().str();
    };
    out.json("functions", json_array(package.functions, declare));
  } else {
    list_declaration(package.only_function(), false, document);
  }

  std::vector<std::string> targets;
  for (const Package* each : packages) {
    Encoder::Shared own{each->code.kernels, shared.variants_in, package.functions.data(),
                        blobs[targets.size()].data()};
    Encoder target(own);
    list_fields(*each, target);
    if (each->context) {
      target.required("context", *each->context);
      target.hexadecimal("context_crc32c", checksum(*each->context));
    }
    target.hexadecimal("crc32c", std::uint32_t{0});
    targets.push_back(target.object().str());
  }
  std::string head = out.json("targets", enclose('[', targets, ']')).str();
  head.erase(head.rfind('\n'));
  return head;
}

/// Where the digits of each target's checksum are in a head. No other key of that name has this
/// indentation, and no string holds a line break.
inline std::vector<std::size_t> checksum_places(std::string_view head) {
  constexpr std::string_view key = "\n      \"crc32c\": \"";
  std::vector<std::size_t> places;
  for (auto at = head.find(key); at != std::string_view::npos; at = head.find(key, places.back()))
    places.push_back(at + key.size());
  return places;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
