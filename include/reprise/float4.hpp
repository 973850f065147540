#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/small_floats.hpp>

#include <cstdint>
#include <ostream>

namespace reprise::inline REPRISE_ABI {

/// Two floats of 4 bits in one byte, laid out as CUDA's `__nv_fp4x2_e2m1`. Each is 0, 0.5, 1, 1.5,
/// 2, 3, 4 or 6, with either sign. It is for storage only, and has no arithmetic. As in PyTorch, a
/// tensor's shape counts the pairs.
struct float4_e2m1fn_x2 {  // NOLINT(readability-identifier-naming): PyTorch's name
  std::uint8_t bits;

  float4_e2m1fn_x2() = default;
  /// Rounds each to nearest, ties to even. The format has no infinity and no NaN, so as in CUDA, a
  /// value that is too large becomes 6 or -6, and a NaN becomes 6.
  REPRISE_HOST_DEVICE explicit float4_e2m1fn_x2(float low, float high)
      : bits(static_cast<std::uint8_t>(detail::SmallFloat<2, 1>::encode(low, 7, 7) |
                                       detail::SmallFloat<2, 1>::encode(high, 7, 7) << 4)) {}
  /// Holds `both` twice.
  REPRISE_HOST_DEVICE explicit float4_e2m1fn_x2(float both) : float4_e2m1fn_x2(both, both) {}

  /// The exact value in the low four bits, which comes first in a row.
  [[nodiscard]] REPRISE_HOST_DEVICE float first() const {
    return detail::SmallFloat<2, 1>::decode(bits);
  }
  /// The exact value in the high four bits.
  [[nodiscard]] REPRISE_HOST_DEVICE float second() const {
    return detail::SmallFloat<2, 1>::decode(std::uint32_t{bits} >> 4);
  }

  /// Prints "(0.5,-6)".
  friend std::ostream& operator<<(std::ostream& out, float4_e2m1fn_x2 pair) {
    return out << '(' << pair.first() << ',' << pair.second() << ')';
  }
};

}  // namespace reprise::inline REPRISE_ABI
