#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/half.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI {

// NOLINTBEGIN(readability-identifier-naming): named like the built-in arithmetic types

/// IEEE binary16, laid out as CUDA's `__half`. Arithmetic goes through `float`.
struct float16 {
  std::uint16_t bits;

  float16() = default;
  /// Rounds to nearest, ties to even.
  REPRISE_HOST_DEVICE float16(float value) : bits(detail::half_from_float(value)) {}
  REPRISE_HOST_DEVICE operator float() const { return detail::float_from_half(bits); }
};

/// The upper half of a `float`, laid out as CUDA's `__nv_bfloat16`.
struct bfloat16 {
  std::uint16_t bits;

  bfloat16() = default;
  /// Rounds to nearest, ties to even.
  REPRISE_HOST_DEVICE bfloat16(float value) : bits(0x7fff) {
    const auto whole = detail::bits_as<std::uint32_t>(value);
    const bool is_nan = (whole & 0x7fffffffU) > 0x7f800000U;
    if (!is_nan) bits = static_cast<std::uint16_t>(detail::shift_rounded(whole, 16));
  }
  REPRISE_HOST_DEVICE operator float() const {
    return detail::bits_as<float>(std::uint32_t{bits} << 16);
  }
};

// NOLINTEND(readability-identifier-naming)

}  // namespace reprise::inline REPRISE_ABI
