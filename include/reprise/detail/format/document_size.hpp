#pragma once

// Checks the limits while a document's text is scanned or written, so that one that exceeds them is
// never parsed.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::detail::file_format {

[[noreturn]] inline void refuse_size(std::uint64_t limit, std::string_view what) {
  throw FormatError(text("it has more than ", limit, ' ', what,
                         ", which is the limit for a file; save the work as several executables"));
}

/// How large a document is, so far.
struct DocumentSize {
  std::uint64_t bytes = 0;
  std::uint64_t base64_bytes = 0;
  std::uint64_t items = 0;  ///< Commas and opening brackets.

  void check() const {
    if (bytes > limits::file_bytes) refuse_size(limits::file_bytes, "bytes");
    if (bytes - base64_bytes > limits::head_bytes) {
      refuse_size(limits::head_bytes, "bytes of JSON besides its base64");
    }
    if (items > limits::json_items) refuse_size(limits::json_items, "JSON values");
  }
};

/// The lists and objects that are open, and how many items each has.
class Nesting {
 public:
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }

  /// Opens a list or an object. `key` is its key in the enclosing object, if it has one.
  void open(std::string_view key) {
    if (depth_ == limits::nesting) {
      throw FormatError(text("it is JSON nested more than ", limits::nesting,
                             " deep; give a file that Executable::save wrote"));
    }
    Level& level = levels_[++depth_] = {};
    for (const List& list : limited) {
      if (list.depth == depth_ && list.key == key) level.list = &list;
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
    std::string_view key;
    std::size_t depth;  // the root object's depth is 1
    std::uint64_t limit;
  };
  struct Level {
    const List* list;
    std::uint64_t commas;
  };

  static constexpr std::array<List, 8> limited{{{"dims", 3, limits::dims},
                                                {"inputs", 3, limits::parameters},
                                                {"outputs", 3, limits::parameters},
                                                {"modules", 4, limits::modules},
                                                {"kernels", 4, limits::kernels},
                                                {"buffers", 4, limits::buffers},
                                                {"variants", 4, limits::variants},
                                                {"nodes", 6, limits::nodes}}};

  std::array<Level, limits::nesting + 1> levels_{};
  std::size_t depth_ = 0;
};

}  // namespace reprise::detail::file_format
