#pragma once

// Takes base64 and parameters out of a document before it is parsed. nlohmann_json reads a long
// string a hundred times slower than `memchr` skips it, and would copy it too.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/base/text_window.hpp>
#include <reprise/detail/format/base64.hpp>
#include <reprise/detail/format/document_size.hpp>
#include <reprise/detail/format/nesting.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// Undoes the escapes that tools put into base64: `\/`, and `\u002B` and its like. Other escapes
/// are left in, and then fail to decode.
inline std::string unescaped(std::string_view raw) {
  std::string result;
  result.reserve(raw.size());
  for (std::size_t at = raw.find('\\'); at != std::string_view::npos; at = raw.find('\\')) {
    result += raw.substr(0, at);
    raw.remove_prefix(at);
    unsigned char value = 0;
    if (raw.starts_with("\\/")) {
      result += '/';
      raw.remove_prefix(2);
    } else if (raw.starts_with("\\u00") && raw.size() >= 6 &&
               std::from_chars(raw.data() + 4, raw.data() + 6, value, 16).ptr == raw.data() + 6) {
      result += static_cast<char>(value);
      raw.remove_prefix(6);
    } else {
      break;
    }
  }
  result += raw;
  return result;
}

/// The position of the quote that closes the string opened at `open`, if it comes before `end`.
inline std::optional<std::uint64_t> closing_quote(TextWindow& document, std::uint64_t open,
                                                  std::uint64_t end) {
  end = std::min(end, document.size());
  bool escaped = false;  // whether an odd number of backslashes comes just before `at`
  for (std::uint64_t at = open + 1; at < end;) {
    const std::string_view part = document.from(at).substr(0, end - at);
    const std::string_view before = part.substr(0, part.find('"'));
    const std::size_t backslashes = before.size() - (before.find_last_not_of('\\') + 1);
    // A run of backslashes may have begun in the previous part.
    if (backslashes < before.size()) escaped = false;
    if (backslashes % 2 == 1) escaped = !escaped;
    at += before.size();
    if (before.size() == part.size()) continue;
    if (!escaped) return at;
    escaped = false;
    ++at;
  }
  return std::nullopt;
}

/// How the end of a chunk's base64 is found.
enum class Ends : std::uint8_t {
  /// By searching the text, which for a large file takes as long as the rest of loading.
  searched,
  /// By computing it from the chunk's `bytes`, if there is a quote at that position. The guess is
  /// right if the text before it is all base64, which is known only once it is decoded.
  predicted,
};

/// Where the string opened at `open` closes, if it can be the base64 of `bytes`.
inline std::optional<std::uint64_t> predicted_quote(TextWindow& document, std::uint64_t open,
                                                    std::size_t bytes) {
  if (bytes == 0 || bytes > max_chunk_bytes) return std::nullopt;
  const std::uint64_t close = open + 1 + base64_length(bytes);
  if (close >= document.size() || document[close] != '"') return std::nullopt;
  return close;
}

/// What a pass over a document finds.
struct Scan {
  /// The document, with each of the strings below replaced by its index in its list.
  std::string json;
  /// Each chunk's base64, which stays in the file until it is decoded.
  std::vector<std::optional<Slice>> base64;
  /// Each node's parameters.
  std::vector<std::optional<std::string>> params;
  DocumentSize extent;
};

/// Throws `FormatError` if the document is left open, or is past a limit. All other syntax is the
/// parser's to check. Without `lift`, the result has only its `extent`.
inline Scan scan(const ByteSource& source, Ends ends, bool lift = true) {
  DocumentSize{source.size(), source.size()}.check();
  TextWindow document(source);
  Scan found;
  DocumentSize& extent = found.extent;
  Nesting nesting;
  Slice last_string;
  std::string key;        // set if the next token is its value
  std::size_t bytes = 0;  // the current chunk's "bytes", once that is known
  // Text is copied only up to a string that is lifted, so a file of junk takes no memory to refuse.
  std::uint64_t copied = 0;
  // Nothing past the limit is read, even in search of a quote.
  std::uint64_t allowed = std::min(source.size(), limits::head_bytes);
  for (std::uint64_t at = 0; at < allowed; ++at) {
    const char c = document[at];
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') continue;
    if (c == '"') {
      const bool base64 = nesting.place() == Place::chunk && key == "base64";
      const bool params = nesting.place() == Place::node && key == "params";
      const bool lifted = lift && (base64 || params);
      // This comes first, because finding the string's end moves the window away.
      if (lifted) document.append_to(found.json, copied, at);
      std::optional<std::uint64_t> close = predicted_quote(document, at, base64 ? bytes : 0);
      if (!close) close = closing_quote(document, at, base64 ? at + limits::head_bytes : allowed);
      if (!close) break;
      last_string = {at + 1, *close - at - 1};
      if (lifted) {
        // The space keeps whatever follows from becoming part of the number.
        found.json += std::to_string(base64 ? found.base64.size() : found.params.size()) + ' ';
        copied = *close + 1;
        if (base64) found.base64.emplace_back(last_string);
        if (params) document.append_to(*found.params.emplace_back(""), at + 1, *close);
      }
      if (base64) {
        extent.base64_bytes += last_string.size;
        allowed = std::min(source.size(), limits::head_bytes + extent.base64_bytes);
      }
      at = *close;
    } else if (c == '{' || c == '[') {
      bytes = 0;
      nesting.open(key, c);
      if (++extent.items > limits::json_items) break;
    } else if (c == ',') {
      nesting.add_comma();
      if (++extent.items > limits::json_items) break;
    } else if (c == '}' || c == ']') {
      nesting.close();
    } else if (key == "bytes" && ends == Ends::predicted) {
      constexpr std::size_t most_digits = 20;
      const std::string_view digits = document.from(at, most_digits);
      std::from_chars(digits.data(), digits.data() + digits.size(), bytes);
    }
    key.clear();
    if (c != ':') continue;
    // No key that matters here is longer, even with every letter escaped.
    if (const auto [offset, size] = last_string; size != 0 && size <= 96) {
      key = unescaped(document.from(offset, size).substr(0, size));
    }
    last_string = {};
  }
  DocumentSize{0, 0, extent.items}.check();  // first: too many items end the scan early
  extent.bytes = source.size();
  extent.check();
  if (nesting.depth() > 0) {
    throw FormatError(text("it is cut short, or has lost a quote or a bracket: after ",
                           counted(source.size(), "byte"),
                           " its JSON is still open; copy or save it again"));
  }
  if (lift) document.append_to(found.json, copied, source.size());
  return found;
}

/// Checks and measures text that is not going to be parsed, and so copies none of it.
inline Scan scan(std::string_view document, Ends ends) {
  return scan(ByteSource(std::as_bytes(std::span(document))), ends, false);
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
