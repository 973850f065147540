#pragma once

// Which words of stored data may be addresses. Enough data of any type has some by chance.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/mapping.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::inline REPRISE_ABI::detail {

/// Whether a word may as well be a 32-bit integer or float of everyday size, and a small integer.
/// For example, 0x4'3f00'0000 is the float 0.5 followed by the integer 4.
inline bool reads_as_two_numbers(Address word) {
  const auto first = static_cast<std::uint32_t>(word);
  const float size = std::abs(bits_as<float>(first));
  const bool integer = first + (1U << 24) < (1U << 25);  // with either sign
  return word < low_addresses && (integer || (size >= 0x1p-20F && size <= 0x1p20F));
}

/// Calls `visit(offset, word)` on each aligned word of `contents`, which lie at `base`, that is
/// worth asking the driver about. Half-precision data is full of words below 2^48, so outside
/// 64-bit integers a word must also be low, or near memory that is mapped.
template <class Visit>
void for_each_address(std::span<const std::byte> contents, Address base, DType dtype, Visit visit) {
  constexpr Range any{Address{1} << 32, Address{1} << 48};
  const Address mapped = among_new_mappings();
  for (std::size_t at = (8 - base % 8) % 8; at + 8 <= contents.size(); at += 8) {
    const Address word = read_at(contents, at);
    if (!any.contains(word)) continue;
    const auto near = [&](Address other) {
      return std::max(word, other) - std::min(word, other) < low_addresses;
    };
    if (dtype == DType::uint64 || dtype == DType::int64 || near(0) || near(base) || near(mapped))
      visit(at, word);
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
