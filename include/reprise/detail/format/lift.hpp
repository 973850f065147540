#pragma once

// Takes base64 and parameters out of a document before it is parsed. nlohmann_json reads a long
// string a hundred times slower than `memchr` skips it, and would copy it too.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/base64.hpp>
#include <reprise/detail/format/document_size.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::detail::file_format {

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

/// The position of the quote that closes the string opened at `open`, or `npos`.
inline std::size_t closing_quote(std::string_view document, std::size_t open) {
  std::size_t at = open;
  while ((at = document.find('"', at + 1)) != std::string_view::npos) {
    const std::size_t backslashes = at - 1 - document.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) break;
  }
  return at;
}

/// How the end of a chunk's base64 is found.
enum class Ends : std::uint8_t {
  /// By searching the text, which for a large file takes as long as the rest of loading.
  searched,
  /// By computing it from the chunk's `bytes`, if there is a quote at that position. The guess is
  /// right if the text before it is all base64, which is known only once it is decoded.
  predicted,
};

/// Where the string opened at `open` closes if it is the base64 of `bytes`, or else `npos`.
inline std::size_t predicted_quote(std::string_view document, std::size_t open, std::size_t bytes) {
  if (bytes == 0 || bytes > max_chunk_bytes) return std::string_view::npos;
  const std::size_t close = open + 1 + base64_length(bytes);
  return close < document.size() && document[close] == '"' ? close : std::string_view::npos;
}

/// What a pass over a document finds.
struct Scan {
  /// Each chunk's base64 and node's parameters: parts of the document, without their quotes.
  std::vector<std::string_view> strings;
  DocumentSize extent;
};

/// Throws `FormatError` if the document is left open, or is past a limit. All other syntax is the
/// parser's to check.
inline Scan scan(std::string_view document, Ends ends) {
  constexpr std::size_t chunk_depth = 5;  // the document, `blobs`, a blob, `chunks`, a chunk
  constexpr std::size_t node_depth = 7;   // the document, `targets`, one, `variants`, one, ...
  DocumentSize{document.size(), document.size()}.check();
  Scan found;
  DocumentSize& extent = found.extent;
  Nesting nesting;
  std::string_view last_string;
  std::string key;        // set if the next token is its value
  std::size_t bytes = 0;  // the current chunk's "bytes", once that is known
  // Nothing past the limit is read, even in search of a quote.
  std::string_view allowed = document.substr(0, limits::head_bytes);
  for (std::size_t at = 0; at < allowed.size(); ++at) {
    const char c = allowed[at];
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') continue;
    if (c == '"') {
      const bool base64 = nesting.depth() == chunk_depth && key == "base64";
      std::size_t close = predicted_quote(document, at, base64 ? bytes : 0);
      if (close == std::string_view::npos) {
        close = closing_quote(base64 ? document.substr(0, at + limits::head_bytes) : allowed, at);
      }
      if (close == std::string_view::npos) break;
      last_string = document.substr(at + 1, close - at - 1);
      if (base64 || (nesting.depth() == node_depth && key == "params")) {
        found.strings.push_back(last_string);
      }
      if (base64) {
        extent.base64_bytes += last_string.size();
        allowed = document.substr(0, limits::head_bytes + extent.base64_bytes);
      }
      at = close;
    } else if (c == '{' || c == '[') {
      bytes = 0;
      nesting.open(key);
      if (++extent.items > limits::json_items) break;
    } else if (c == ',') {
      nesting.add_comma();
      if (++extent.items > limits::json_items) break;
    } else if (c == '}' || c == ']') {
      nesting.close();
    } else if (key == "bytes" && ends == Ends::predicted) {
      std::from_chars(allowed.data() + at, allowed.data() + allowed.size(), bytes);
    }
    key.clear();
    if (c != ':') continue;
    // No key that matters here is longer, even with every letter escaped.
    if (last_string.size() <= 48) key = unescaped(last_string);
    last_string = {};
  }
  DocumentSize{0, 0, extent.items}.check();  // first: too many items end the scan early
  extent.bytes = document.size();
  extent.check();
  if (nesting.depth() > 0) {
    throw FormatError(text("it is cut short, or has lost a quote or a bracket: after ",
                           counted(document.size(), "byte"),
                           " its JSON is still open; copy or save it again"));
  }
  return found;
}

/// The document, with each of a scan's strings replaced by its index.
inline std::string lift_strings(std::string_view document,
                                const std::vector<std::string_view>& strings) {
  std::string json;
  const char* copied = document.data();
  for (std::size_t i = 0; i < strings.size(); ++i) {
    // The space keeps whatever follows from becoming part of the number.
    json.append(copied, strings[i].data() - 1).append(std::to_string(i)).append(" ");
    copied = strings[i].data() + strings[i].size() + 1;
  }
  json.append(copied, document.data() + document.size());
  return json;
}

}  // namespace reprise::detail::file_format
