#pragma once

// The bytes that fill memory which no file may hold, and the search for them.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

namespace property {

/// As a float it is about 3e29, which no function comes near.
inline constexpr std::uint32_t marker = 0x7071'7a4d;
inline constexpr std::string_view marker_bytes = "Mzqp";
inline constexpr std::string_view marker_hex = "4d7a7170";

inline std::string decode_base64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::size_t bits = 0;
  int pending = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | digits.find(digit);
    pending += 6;
    if (pending < 8) continue;
    pending -= 8;
    bytes += static_cast<char>(bits >> pending & 0xff);
  }
  return bytes;
}

/// Searches a saved file's blobs, which are in base64, and its parameters, which are in hex.
inline bool holds_marker(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string text = contents.str();
  constexpr std::string_view key = R"("base64": ")";
  std::string blobs;
  for (std::size_t at = text.find(key); at != std::string::npos; at = text.find(key, at)) {
    at += key.size();
    blobs += decode_base64(std::string_view(text).substr(at, text.find('"', at) - at));
  }
  return blobs.find(marker_bytes) != std::string::npos ||
         text.find(marker_hex) != std::string::npos;
}

}  // namespace property
