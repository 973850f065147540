#pragma once

// Prints JSON for people: what is short goes on one line, and the rest is indented.
// nlohmann_json would give each number of a launch size a line of its own.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

inline constexpr std::string_view hex_digits = "0123456789abcdef";

/// The low `digits` hexadecimal digits of `value`.
inline std::string hex(std::uint64_t value, std::size_t digits) {
  std::string result(digits, '0');
  for (; digits-- > 0; value >>= 4) result[digits] = hex_digits[value & 15];
  return result;
}

/// The length of the UTF-8 character that starts `rest`, or 0 if it is not one.
inline std::size_t character_length(std::string_view rest) {
  const auto lead = static_cast<unsigned char>(rest.front());
  if (lead < 0x80) return 1;
  if (lead < 0xc0 || lead >= 0xf8) return 0;
  const std::size_t length = 2U + (lead >= 0xe0 ? 1U : 0U) + (lead >= 0xf0 ? 1U : 0U);
  if (rest.size() < length) return 0;
  std::uint32_t point = lead & (0x7fU >> length);
  for (const char c : rest.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte & 0x3fU);
  }
  constexpr std::array<std::uint32_t, 3> least{0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point < 0xe000;
  return point >= least[length - 2] && point <= 0x10ffff && !surrogate ? length : 0;
}

/// Throws `ArgumentError` unless `string` is UTF-8.
inline std::string json_string(std::string_view string) {
  std::string result = "\"";
  for (std::size_t at = 0; at < string.size();) {
    const auto byte = static_cast<unsigned char>(string[at]);
    const std::size_t length = character_length(string.substr(at));
    if (length == 0) {
      throw ArgumentError(text("names and metadata must be UTF-8, but one has the byte 0x",
                               hex(byte, 2), " after ", result, "\"; encode it as text"));
    }
    if (byte == '\n') {
      result += "\\n";
    } else if (byte < 0x20) {
      result.append("\\u").append(hex(byte, 4));
    } else {
      if (byte == '"' || byte == '\\') result += '\\';
      result += string.substr(at, length);
    }
    at += length;
  }
  result += '"';
  return result;
}

template <std::integral Integer>
std::string json_integer(Integer number) {
  constexpr auto limit = static_cast<std::int64_t>(max_exact_integer);
  const bool exact = std::cmp_less_equal(number, limit) && std::cmp_greater_equal(number, -limit);
  return exact ? std::to_string(number) : json_string(std::to_string(number));
}

/// Prints `number` as a string, which no tool will round, in the fewest digits that read back
/// exactly.
inline std::string json_real(double number) {
  std::array<char, 32> digits{};
  char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr;
  return json_string({digits.data(), end});
}

/// Puts printed items between brackets.
inline std::string enclose(char open, const std::vector<std::string>& items, char close) {
  // Widths before indentation. A record may be wider, as it reads and diffs best as one line.
  const std::size_t max_width = open == '{' ? 120 : 80;
  std::size_t width = 0;
  for (const std::string& item : items) width += item.size() + 2;
  const auto is_broken = [](const std::string& item) { return item.find('\n') < item.size(); };
  const bool one_line = width <= max_width && std::none_of(items.begin(), items.end(), is_broken);

  std::string result(1, open);
  for (const std::string& item : items) {
    if (&item != items.data()) result += one_line ? ", " : ",";
    if (!one_line) result += "\n  ";
    for (const char c : item) {
      result += c;
      if (c == '\n') result += "  ";
    }
  }
  if (!one_line) result += '\n';
  result += close;
  return result;
}

/// The array of `print(item)` for each item.
template <class Items, class Print>
std::string json_array(const Items& items, Print print) {
  std::vector<std::string> printed;
  printed.reserve(static_cast<std::size_t>(items.end() - items.begin()));
  for (const auto& item : items) printed.push_back(print(item));
  return enclose('[', printed, ']');
}

template <class Items>
std::string json_integers(const Items& items) {
  return json_array(items, [](auto number) { return json_integer(number); });
}

/// An object whose keys keep the order in which they were added.
class JsonObject {
 public:
  /// `value` is JSON already.
  JsonObject& json(std::string_view key, std::string_view value) {
    members_.push_back(json_string(key).append(": ").append(value));
    return *this;
  }
  JsonObject& string(std::string_view key, std::string_view value) {
    return json(key, json_string(value));
  }
  template <std::integral Integer>
  JsonObject& integer(std::string_view key, Integer value) {
    return json(key, json_integer(value));
  }
  [[nodiscard]] std::string str() const { return enclose('{', members_, '}'); }

 private:
  std::vector<std::string> members_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
