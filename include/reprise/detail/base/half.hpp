#pragma once

// Conversions between float and 16-bit floats, for the host and for kernels.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// `value / 2^shift`, rounded to nearest, ties to even.
REPRISE_HOST_DEVICE constexpr std::uint32_t shift_rounded(std::uint32_t value, unsigned shift) {
  return (value + (1U << (shift - 1)) - 1 + ((value >> shift) & 1U)) >> shift;
}

REPRISE_HOST_DEVICE inline std::uint16_t half_from_float(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
  return narrow;
#else
  const auto bits = bits_as<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7fffffffU;
  const std::uint32_t exponent = magnitude >> 23;
  if (magnitude > 0x7f800000U) return 0x7fff;  // the NaN that a GPU makes
  std::uint32_t narrow = 0;
  if (exponent >= 143) {
    narrow = 0x7c00;
  } else if (exponent >= 113) {
    narrow = shift_rounded(magnitude - (112U << 23), 13);
  } else if (exponent >= 102) {
    narrow = shift_rounded((magnitude & 0x7fffffU) | 0x800000U, 126 - exponent);
  }
  return static_cast<std::uint16_t>(narrow | ((bits >> 16) & 0x8000U));
#endif
}

REPRISE_HOST_DEVICE inline float float_from_half(std::uint16_t narrow) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(narrow));
  return value;
#else
  const std::uint32_t magnitude = narrow & 0x7fffU;
  const std::uint32_t bias = magnitude >= 0x7c00 ? 224U << 23 : 112U << 23;
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : bits_as<float>((magnitude << 13) + bias);
  return (narrow & 0x8000U) != 0 ? -value : value;
#endif
}

}  // namespace reprise::inline REPRISE_ABI::detail
