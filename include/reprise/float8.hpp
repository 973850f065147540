#pragma once

// Floats of 8 bits, under PyTorch's names. They are for storage only: they have no arithmetic, and
// convert to and from `float` only explicitly.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/small_floats.hpp>

#include <cstdint>
#include <ostream>

namespace reprise::inline REPRISE_ABI {

// NOLINTBEGIN(readability-identifier-naming): named like the built-in arithmetic types

/// Four bits of exponent and three of mantissa, laid out as CUDA's `__nv_fp8_e4m3`. It reaches 448,
/// and has NaNs but no infinity.
struct float8_e4m3fn {
  std::uint8_t bits;

  float8_e4m3fn() = default;
  /// Rounds to nearest, ties to even. A value that is too large becomes a NaN.
  REPRISE_HOST_DEVICE explicit float8_e4m3fn(float value)
      : bits(detail::SmallFloat<4, 3>::encode(value, 0x7f, 0x7f)) {}
  /// The exact value.
  REPRISE_HOST_DEVICE explicit operator float() const {
    return (bits & 0x7fU) == 0x7f ? detail::float_nan() : detail::SmallFloat<4, 3>::decode(bits);
  }
  /// Prints the value.
  friend std::ostream& operator<<(std::ostream& out, float8_e4m3fn x) {
    return out << static_cast<float>(x);
  }
};

/// The upper half of a `float16`, laid out as CUDA's `__nv_fp8_e5m2`. It reaches 57,344.
struct float8_e5m2 {
  std::uint8_t bits;

  float8_e5m2() = default;
  /// Rounds to nearest, ties to even. A value that is too large becomes an infinity.
  REPRISE_HOST_DEVICE explicit float8_e5m2(float value)
      : bits(detail::SmallFloat<5, 2>::encode(value, 0x7c, 0x7f)) {}
  /// The exact value.
  REPRISE_HOST_DEVICE explicit operator float() const {
    return detail::float_from_half(static_cast<std::uint16_t>(bits << 8));
  }
  /// Prints the value.
  friend std::ostream& operator<<(std::ostream& out, float8_e5m2 x) {
    return out << static_cast<float>(x);
  }
};

/// A power of two from 2^-127 to 2^127, or a NaN, laid out as CUDA's `__nv_fp8_e8m0`. It scales a
/// block of other numbers, and has no sign and no zero.
struct float8_e8m0fnu {
  std::uint8_t bits;

  float8_e8m0fnu() = default;
  /// Rounds to nearest, ties upwards. As in CUDA and PyTorch, the sign is dropped and zero becomes
  /// 2^-127. A value that is too large becomes a NaN.
  REPRISE_HOST_DEVICE explicit float8_e8m0fnu(float value) : bits(0xff) {
    const auto whole = detail::bits_as<std::uint32_t>(value) & 0x7fffffffU;
    if (whole >= 0x7f800000U) return;
    // As a float, 2^-127 is the subnormal 0x400000.
    bits = static_cast<std::uint8_t>(whole < 0x600000U ? 0 : (whole + 0x400000U) >> 23);
  }
  /// The exact value.
  REPRISE_HOST_DEVICE explicit operator float() const {
    if (bits == 0xff) return detail::float_nan();
    return detail::bits_as<float>(bits == 0 ? 0x400000U : std::uint32_t{bits} << 23);
  }
  /// Prints the value.
  friend std::ostream& operator<<(std::ostream& out, float8_e8m0fnu x) {
    return out << static_cast<float>(x);
  }
};

// NOLINTEND(readability-identifier-naming)

}  // namespace reprise::inline REPRISE_ABI
