#pragma once

// Follows the path from a document's root while its text is scanned.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/document_size.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// The objects that a scan must know when it is in them.
enum class Place : std::uint8_t {
  other,
  outside,  ///< Before the document's first bracket, or after its last.
  document,
  declaration,  ///< An item of the document's `functions`.
  signature,
  target,
  member,  ///< An item of a target's `functions`.
  variant,
  node,
  blob,
  chunk,
};

/// The lists and objects that are open, and how many items each has.
class Nesting {
 public:
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }
  /// The innermost of them. A list is `Place::other`.
  [[nodiscard]] Place place() const noexcept { return levels_[depth_].place; }

  /// Opens a list or an object. `key` is its key in the enclosing object, if it has one.
  void open(std::string_view key, char bracket) {
    if (depth_ == limits::nesting) {
      throw FormatError(text("it is JSON nested more than ", limits::nesting,
                             " deep; give a file that Executable::save wrote"));
    }
    const Level& outer = levels_[depth_];
    Level& level = levels_[++depth_] = {};
    if (bracket == '{') {
      level.place = object_in(outer, key);
      return;
    }
    for (const List& list : lists) {
      if (list.owner == outer.place && list.key == key) level.list = &list;
    }
  }

  void add_comma() {
    Level& level = levels_[depth_];
    if (level.list != nullptr && ++level.commas == level.list->limit) {
      refuse_size(level.list->limit, level.list->key);
    }
  }

  void close() noexcept {
    if (depth_ > 0) --depth_;
  }

 private:
  struct List {
    Place owner;
    std::string_view key;
    Place items;
    std::uint64_t limit;
  };
  struct Level {
    Place place;
    const List* list;
    std::uint64_t commas;
  };

  static constexpr std::uint64_t no_limit = ~std::uint64_t{0};
  static constexpr std::array<List, 16> lists{{
      {Place::document, "functions", Place::declaration, limits::functions},
      {Place::document, "targets", Place::target, limits::targets},
      {Place::document, "blobs", Place::blob, no_limit},
      {Place::signature, "dims", Place::other, limits::dims},
      {Place::signature, "inputs", Place::other, limits::parameters},
      {Place::signature, "outputs", Place::other, limits::parameters},
      {Place::target, "modules", Place::other, limits::modules},
      {Place::target, "kernels", Place::other, limits::kernels},
      {Place::target, "buffers", Place::other, limits::buffers},
      {Place::target, "variants", Place::variant, limits::variants},
      {Place::target, "functions", Place::member, limits::functions},
      {Place::member, "kernels", Place::other, limits::kernels},
      {Place::member, "views", Place::other, limits::buffers},
      {Place::member, "variants", Place::variant, limits::variants},
      {Place::variant, "nodes", Place::node, limits::nodes},
      {Place::blob, "chunks", Place::chunk, no_limit},
  }};

  static Place object_in(const Level& outer, std::string_view key) {
    if (outer.list != nullptr) return outer.list->items;
    if (outer.place == Place::outside) return Place::document;
    const bool declares = outer.place == Place::document || outer.place == Place::declaration;
    return declares && key == "signature" ? Place::signature : Place::other;
  }

  std::array<Level, limits::nesting + 1> levels_{{{Place::outside, nullptr, 0}}};
  std::size_t depth_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
