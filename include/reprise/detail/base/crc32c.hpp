#pragma once

// CRC-32C, chosen because processors have an instruction for it. The instruction is written as
// assembly so that users need no compiler flag, and support for it is detected at run time.

#include <reprise/detail/base/bytes.hpp>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::inline REPRISE_ABI::detail {

static_assert(std::endian::native == std::endian::little, "files hold little-endian words");

/// Entry `[k][b]` is the remainder of byte `b` followed by `k` zero bytes.
inline constexpr auto crc_tables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t state = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) * 0x82f63b78U);
      table[byte] = state;
    }
  }
  return tables;
}();

/// `crc32c` for any processor.
inline std::uint32_t portable_crc32c(std::span<const std::byte> bytes, std::uint32_t crc = 0) {
  std::uint32_t state = ~crc;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const std::uint64_t word = read_at(bytes, 0) ^ state;
    state = 0;
    for (std::size_t i = 0; i < 8; ++i) state ^= crc_tables[7 - i][(word >> (8 * i)) & 0xff];
  }
  for (const std::byte byte : bytes) {
    state = (state >> 8) ^ crc_tables[0][(state ^ std::to_integer<std::uint32_t>(byte)) & 0xff];
  }
  return ~state;
}

inline bool has_crc_instruction() {
#if defined(__x86_64__)
  __builtin_cpu_init();  // a static's constructor may load a file before libgcc has done this
  return __builtin_cpu_supports("sse4.2");
#elif defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#else
  return false;
#endif
}

/// The checksum of `bytes`. To continue a checksum, pass that of the earlier bytes as `crc`.
inline std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t crc = 0) {
  if (!has_crc_instruction()) return portable_crc32c(bytes, crc);
  std::uint64_t state = ~crc;
  const std::size_t whole = bytes.size() / 8 * 8;
  for (std::size_t at = 0; at < whole; at += 8) {
    [[maybe_unused]] const std::uint64_t word = read_at(bytes, at);
#if defined(__x86_64__)
    asm volatile("crc32 {%1, %0|%0, %1}" : "+r"(state) : "r"(word));
#elif defined(__aarch64__)
    asm volatile(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
#endif
  }
  return portable_crc32c(bytes.subspan(whole), ~static_cast<std::uint32_t>(state));
}

}  // namespace reprise::inline REPRISE_ABI::detail
