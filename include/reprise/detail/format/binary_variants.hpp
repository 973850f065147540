#pragma once

// A function's variants as a blob. A model at a hundred shapes has tens of thousands of nodes, and
// as JSON they would take seconds to parse. docs/format.md gives the encoding.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/document_size.hpp>
#include <reprise/detail/format/fields.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// Holds the lists of one blob to the limits that those of a document have.
class ListLimits {
 public:
  template <class Item>
  void add(std::uint64_t count) {
    if (std::same_as<Item, Variant> && count > limits::variants)
      refuse_size(limits::variants, "variants");
    if (std::same_as<Item, Node> && count > limits::nodes) refuse_size(limits::nodes, "nodes");
    if (count > limits::json_items - items_) refuse_size(limits::json_items, "items in variants");
    items_ += count;
  }

 private:
  std::uint64_t items_ = 0;
};

class BinaryEncoder {
 public:
  /// Throws `FormatError` if they are past a limit. They must be valid, and have no host node.
  static Bytes encode(const std::vector<Variant>& variants) {
    BinaryEncoder encoder;
    encoder.put(variants);
    return std::move(encoder.out_);
  }

  // See fields.hpp.
  void required(const char* /*key*/, const auto& value) { put(value); }
  void optional(const char* /*key*/, const auto& value, int /*usual*/ = 0) { put(value); }
  static void implied(std::uint32_t /*value*/) {}
  void kernel(std::uint32_t index) { put(index); }
  void nodes(const Plan& plan) {
    put_length<Node>(plan.graph.nodes.size());
    std::uint32_t id = 0;
    for (const Node& node : plan.graph.nodes) {
      put(node.op.index());
      list_fields(node, *this);
      put_bytes(node.params);
      put_list(std::ranges::equal_range(plan.relocations, id++, {}, &Relocation::node));
    }
  }

 private:
  void put(std::unsigned_integral auto given) {
    std::uint64_t number = given;
    for (; number >= 0x80; number >>= 7) out_.push_back(static_cast<std::byte>(number | 0x80));
    out_.push_back(static_cast<std::byte>(number));
  }
  void put(std::int64_t number) {
    const std::uint64_t twice = static_cast<std::uint64_t>(number) << 1;
    put(number < 0 ? ~twice : twice);
  }
  void put(Control kind) { put(static_cast<std::uint8_t>(kind)); }
  void put(Source source) { put(static_cast<std::uint8_t>(source)); }
  void put(const std::string& string) { put_bytes(std::as_bytes(std::span(string))); }
  void put(const std::array<std::uint32_t, 3>& sizes) {
    for (const std::uint32_t size : sizes) put(size);
  }
  void put(const Shape& shape) { put_list(shape); }
  void put(const Record auto& record) { list_fields(record, *this); }
  template <class T>
  void put(const std::vector<T>& items) {
    put_list(items);
  }

  template <class Items>
  void put_list(const Items& items) {
    put_length<std::ranges::range_value_t<Items>>(std::ranges::size(items));
    for (const auto& item : items) put(item);
  }
  template <class Item>
  void put_length(std::uint64_t count) {
    limits_.add<Item>(count);
    put(count);
  }
  void put_bytes(std::span<const std::byte> bytes) {
    put(bytes.size());
    out_.insert(out_.end(), bytes.begin(), bytes.end());
  }

  Bytes out_;
  ListLimits limits_;
};

class BinaryDecoder {
 public:
  /// Throws `FormatError` unless the bytes are variants. How those fit together is for `validate`.
  static std::vector<Variant> decode(std::span<const std::byte> bytes) {
    BinaryDecoder decoder(bytes);
    auto variants = decoder.take<std::vector<Variant>>();
    if (!decoder.rest_.empty()) decoder.refuse("more follows the last one");
    return variants;
  }

  // See fields.hpp.
  void required(const char* /*key*/, auto& value) { read(value); }
  void optional(const char* /*key*/, auto& value, int /*usual*/ = 0) { read(value); }
  static void implied(std::uint32_t /*value*/) {}
  void kernel(std::uint32_t& index) { read(index); }
  void nodes(Plan& plan) {
    plan.graph.nodes.resize(take_length<Node>());
    std::uint32_t id = 0;
    for (Node& node : plan.graph.nodes) {
      node = blank_nodes()[take_below(blank_nodes().size())];
      list_fields(node, *this);
      const std::span<const std::byte> params = take_bytes();
      node.params.assign(params.begin(), params.end());
      for (std::size_t left = take_length<Relocation>(); left != 0; --left)
        read(plan.relocations.emplace_back(Relocation{id}));
      ++id;
    }
  }

 private:
  explicit BinaryDecoder(std::span<const std::byte> bytes) : size_(bytes.size()), rest_(bytes) {}

  [[noreturn]] void refuse(const char* problem) const {
    throw FormatError(text("in a blob of variants, after ", counted(size_ - rest_.size(), "byte"),
                           ", ", problem));
  }

  template <std::unsigned_integral Integer>
  void read(Integer& number) {
    std::uint64_t wide = 0;
    for (int shift = 0;; shift += 7) {
      if (rest_.empty()) refuse("a number is cut short");
      const auto byte = std::to_integer<std::uint64_t>(rest_.front());
      rest_ = rest_.subspan(1);
      if (shift == 63 && byte > 1) refuse("a number has more than 64 bits");
      wide |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    if (!std::in_range<Integer>(wide)) refuse("a number is too large for its field");
    number = static_cast<Integer>(wide);
  }
  void read(std::int64_t& number) {
    const auto folded = take<std::uint64_t>();
    number = static_cast<std::int64_t>(folded % 2 == 0 ? folded >> 1 : ~(folded >> 1));
  }
  void read(Control& kind) { kind = static_cast<Control>(take_below(control_names.size())); }
  void read(Source& source) { source = static_cast<Source>(take_below(source_names.size())); }
  void read(std::string& string) { string = as_text(take_bytes()); }
  void read(std::array<std::uint32_t, 3>& sizes) {
    for (std::uint32_t& size : sizes) read(size);
  }
  void read(Shape& shape) {
    try {
      shape = Shape(take<std::vector<std::int64_t>>());
    } catch (const ArgumentError&) {
      refuse("a shape has a negative size, or too many axes or elements");
    }
  }
  void read(Record auto& record) { list_fields(record, *this); }
  template <class T>
  void read(std::vector<T>& items) {
    items.resize(take_length<T>());
    for (T& item : items) read(item);
  }

  template <class T>
  T take() {
    T value{};
    read(value);
    return value;
  }
  std::size_t take_below(std::size_t count) {
    const auto number = take<std::size_t>();
    if (number >= count) refuse("a kind of node or of source does not exist");
    return number;
  }
  /// Every item takes a byte or more, so a short blob cannot ask for much memory.
  template <class Item>
  std::size_t take_length() {
    const auto count = take<std::size_t>();
    limits_.add<Item>(count);
    if (count > rest_.size()) refuse("a list is cut short");
    return count;
  }
  std::span<const std::byte> take_bytes() {
    const auto count = take<std::size_t>();
    if (count > rest_.size()) refuse("some bytes are cut short");
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::size_t size_;
  std::span<const std::byte> rest_;
  ListLimits limits_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
