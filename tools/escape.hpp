#pragma once

// Names in a file are untrusted. These functions escape them for a terminal, Graphviz or a path.

#include <reprise/detail/format/json_text.hpp>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::command {

/// Whether a terminal would obey this UTF-8 character, or break or reorder a line for it.
inline bool is_control(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return first <= character && character <= last;  // UTF-8 sorts as code points do
  };
  return character < " " || within("\x7f", "\xc2\x9f") || character == "\xd8\x9c" ||
         within("\xe2\x80\x8e", "\xe2\x80\x8f") || within("\xe2\x80\xa8", "\xe2\x80\xae") ||
         within("\xe2\x81\xa6", "\xe2\x81\xa9");
}

/// Escapes control characters, characters that `is_special` picks, and invalid UTF-8: each of their
/// bytes becomes `prefix` and two hex digits. It stops once the result has `limit` bytes.
template <class Special>
std::string escaped(std::string_view rest, std::string_view prefix, Special is_special,
                    std::size_t limit = std::string::npos) {
  std::string result;
  while (!rest.empty() && result.size() < limit) {
    const std::size_t length = detail::file_format::character_length(rest);
    const std::string_view character = rest.substr(0, std::max<std::size_t>(length, 1));
    rest.remove_prefix(character.size());
    if (length != 0 && !is_control(character) && !is_special(character)) {
      result += character;
      continue;
    }
    for (const char byte : character) {
      result.append(prefix).append(detail::file_format::hex(static_cast<unsigned char>(byte), 2));
    }
  }
  return result;
}

/// Escapes a name for a terminal: the result is one line, with no escape sequence.
inline std::string printable(std::string_view name) {
  return escaped(name, "\\x", [](std::string_view /*character*/) { return false; });
}

/// `printable`, and cut at about `limit` bytes.
inline std::string shortened(std::string_view name, std::size_t limit) {
  std::string whole = printable(name);
  if (whole.size() <= limit) return whole;
  return escaped(whole, "", [](std::string_view /*character*/) { return false; }, limit) + "...";
}

/// Escapes a name for a quoted Graphviz label, in which backslashes and HTML entities are special
/// too.
inline std::string dot_text(std::string_view name) {
  std::string result;
  for (const char c : shortened(name, 100)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return result;
}

/// Escapes a name as one component of a path. The result has no shell metacharacters, and cannot be
/// a hidden file or look like an option: "-a/b" becomes "%2da%2fb".
inline std::string file_stem(std::string_view name) {
  const auto is_special = [&](std::string_view character) {
    const char c = character.front();
    if (c == '.' || c == '-') return character.data() == name.data();
    return character.size() == 1 && c != '_' && std::isalnum(c) == 0;
  };
  return escaped(name, "%", is_special, 200);  // file systems allow 255 bytes
}

}  // namespace reprise::command
