#pragma once

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

#include <reprise/detail/base/config.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// A seed and an offset, which select one of the generator's sequences. Each random kernel takes
/// the next offset.
struct Draw {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
};

struct Block128 {
  std::uint32_t x, y, z, w;
  bool operator==(const Block128&) const = default;
};

/// The 128 bits at `position` in a sequence. The key is the seed; the counter is the position
/// followed by the offset.
REPRISE_HOST_DEVICE constexpr Block128 philox(Draw draw, std::uint64_t position) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  const auto high = [](std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32); };
  Block128 c{low(position), high(position), low(draw.offset), high(draw.offset)};
  std::uint32_t key0 = low(draw.seed);
  std::uint32_t key1 = high(draw.seed);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * c.x;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * c.z;
    c = {high(second) ^ c.y ^ key0, low(second), high(first) ^ c.w ^ key1, low(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return c;
}

}  // namespace reprise::inline REPRISE_ABI::detail
