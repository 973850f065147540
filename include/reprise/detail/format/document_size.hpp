#pragma once

// Checks the limits while a document's text is scanned or written, so that one that exceeds them is
// never parsed.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <cstdint>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::file_format {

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

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
