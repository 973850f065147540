#pragma once

// The checksum of a target. It is taken over values, not text, so that a file may be reformatted.
// docs/format.md gives the order, which never changes.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/format/fields.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/package.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

class Digest {
 public:
  explicit Digest(VariantsIn variants_in = VariantsIn::json) : variants_in_(variants_in) {}

  template <class... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }
  [[nodiscard]] std::uint32_t value() const { return crc_; }

  // See fields.hpp.
  void required(const char* /*key*/, const auto& value) { put(value); }
  void optional(const char* /*key*/, const auto& value, int /*usual*/ = 0) { put(value); }
  void hexadecimal(const char* /*key*/, std::uint64_t value) { put(value); }
  void implied(std::uint32_t value) { put(value); }
  void kernel(std::uint32_t index) { put(index); }
  static void blob() {}
  void nodes(const Plan& plan) {
    put(plan.graph.nodes.size());
    for (const Node& node : plan.graph.nodes) add(traits_of(node).name, node.params, node);
    put(plan.relocations);
  }
  void variants(const Function& function) {
    if (variants_in_ == VariantsIn::json) put(*function.variants);
  }
  static void differences(const Function& /*function*/) {}  // the declaration has them
  static void tunings(const Function& /*function*/) {}
  void sample(const SavedFunction& function) {
    const std::optional<Sample>& call = function.sample;
    put(call.has_value());
    if (call) add(call->shape, call->inputs.size(), call->tolerance, true, function.outcomes);
  }
  void functions(const std::vector<SavedFunction>& all) {
    put(all.size());
    for (const SavedFunction& function : all) list_member(function, *this);
  }

 private:
  template <std::integral Integer>
  void put(Integer number) {
    crc_ = crc32c(bytes_of(static_cast<std::uint64_t>(number)), crc_);
  }
  void put(double number) { put(bits_as<std::uint64_t>(number)); }
  void put(const Bytes& bytes) { put_bytes(bytes); }
  void put(std::string_view string) { put_bytes(std::as_bytes(std::span(string))); }
  void put_bytes(std::span<const std::byte> bytes) {
    put(bytes.size());
    crc_ = crc32c(bytes, crc_);
  }

  template <class Items>
  void put_list(const Items& items) {
    put(items.end() - items.begin());
    for (const auto& item : items) put(item);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put_list(items);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  void put(const std::array<std::uint32_t, 3>& sizes) { put_list(sizes); }
  void put(const Shape& shape) { put_list(shape); }
  void put(const Metadata& metadata) {
    put(metadata.size());
    for (const auto& [key, value] : metadata) add(key, value);
  }

  void put(const Record auto& record) { list_fields(record, *this); }
  void put(Trigger trigger) { put(static_cast<int>(trigger)); }
  void put(DType dtype) { put(name_of(dtype)); }
  void put(Role role) { put(name_in_file(role)); }
  void put(Origin origin) { put(name_in_file(origin)); }
  void put(Control kind) { put(name_in_file(kind)); }
  void put(Source source) { put(name_in_file(source)); }
  void put(const Dim& d) { add(d.name(), d.min(), d.opt(), d.max(), d.step(), d.listed()); }
  void put(const Axis& axis) { add(axis.min, axis.max, axis.dim); }
  void put(const Outcome& outcome) { put(outcome.crc32c); }
  void put(const Chunk& c) { add(c.bytes, c.crc32c ? std::int64_t{*c.crc32c} : -1); }
  void put(const Blob& contents) { put(contents.chunks); }

  VariantsIn variants_in_;
  std::uint32_t crc_ = 0;
};

/// The context has a checksum of its own, since release 0.1 must still find the target's right.
/// It lies beside the context, so that damage to either key cannot pass for a file of that release.
inline std::uint32_t checksum(const SavedContext& context) {
  Digest digest;
  digest.add(context);
  return digest.value();
}

inline std::uint32_t checksum(const std::vector<Tuning>& tunings) {
  Digest digest;
  digest.add(tunings);
  return digest.value();
}

/// `blobs` are those of the modules, the buffers, and then each function's.
/// Including their checksums catches blobs that are intact but in the wrong place.
inline std::uint32_t checksum(const Package& package, const std::vector<Blob>& blobs,
                              VariantsIn variants_in) {
  Digest digest(variants_in);
  if (package.bundle) digest.add(package.functions.size());
  for (const SavedFunction& function : package.functions)
    list_declaration(function, package.bundle, digest);
  digest.add(package, blobs);
  return digest.value();
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
