#pragma once

// Base64 as in RFC 4648, with padding.

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::file_format {

inline constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// Entry `[k][c]` is what character `c` at place `k` of a group adds to the group's three bytes, as
/// a little-endian word. The top byte is set if `c` is no digit.
inline constexpr auto base64_tables = [] {
  std::array<std::array<std::uint32_t, 256>, 4> tables{};
  for (std::size_t place = 0; place < 4; ++place) {
    tables[place].fill(0xff000000);
    for (std::uint32_t value = 0; value < 64; ++value) {
      const std::uint32_t bits = value << (18 - 6 * place);
      tables[place][static_cast<unsigned char>(base64_digits[value])] =
          (bits >> 16) | (bits & 0xff00) | ((bits & 0xff) << 16);
    }
  }
  return tables;
}();

constexpr std::size_t base64_length(std::size_t bytes) { return (bytes + 2) / 3 * 4; }

inline void append_base64(std::string& text, std::span<const std::byte> bytes) {
  const std::size_t start = text.size();
  text.resize(start + base64_length(bytes.size()));
  char* out = text.data() + start;
  const auto put = [&out](const std::byte* in) {
    const auto bits = std::to_integer<std::uint32_t>(in[0]) << 16 |
                      std::to_integer<std::uint32_t>(in[1]) << 8 |
                      std::to_integer<std::uint32_t>(in[2]);
    const char* const digits = base64_digits.data();
    *out++ = digits[bits >> 18];
    *out++ = digits[(bits >> 12) & 63];
    *out++ = digits[(bits >> 6) & 63];
    *out++ = digits[bits & 63];
  };
  const std::size_t rest = bytes.size() % 3;
  const std::byte* const end = bytes.data() + (bytes.size() - rest);
  for (const std::byte* in = bytes.data(); in != end; in += 3) put(in);
  if (rest == 0) return;
  std::array<std::byte, 3> last{};
  std::memcpy(last.data(), end, rest);
  put(last.data());
  std::memset(out - (3 - rest), '=', 3 - rest);
}

/// Fills `bytes`, and returns whether `text` is the one encoding of that many bytes.
[[nodiscard]] inline bool decode_base64(std::string_view text, std::span<std::byte> bytes) {
  if (text.size() != base64_length(bytes.size())) return false;
  if (bytes.empty()) return true;
  const auto group = [a = base64_tables[0].data(), b = base64_tables[1].data(),
                      c = base64_tables[2].data(), d = base64_tables[3].data()](const char* in) {
    return a[static_cast<unsigned char>(in[0])] | b[static_cast<unsigned char>(in[1])] |
           c[static_cast<unsigned char>(in[2])] | d[static_cast<unsigned char>(in[3])];
  };
  // Storing four bytes is faster than three, and the next group overwrites the fourth.
  std::uint32_t seen = 0;
  std::byte* out = bytes.data();
  const char* const end = text.data() + (text.size() - 4);
  for (const char* in = text.data(); in != end; in += 4, out += 3) {
    const std::uint32_t word = group(in);
    seen |= word;
    std::memcpy(out, &word, 4);
  }
  const std::size_t rest = (bytes.size() - 1) % 3 + 1;
  std::array<char, 4> last{end[0], end[1], end[2], end[3]};
  for (std::size_t i = rest + 1; i < 4; ++i) {
    if (last[i] != '=') return false;
    last[i] = 'A';
  }
  const std::uint32_t word = group(last.data());
  std::memcpy(out, &word, rest);
  return seen >> 24 == 0 && word >> (8 * rest) == 0;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
