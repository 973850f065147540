#pragma once

// Conversions between float and floats of 8 bits or fewer, for the host and for kernels.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/half.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// A format with a sign, a biased exponent and subnormals. Formats differ in what their highest
/// codes mean, so that is left to the caller.
template <unsigned ExponentBits, unsigned MantissaBits>
struct SmallFloat {
  static constexpr std::uint32_t sign = 1U << (ExponentBits + MantissaBits);

  /// Rounds to nearest, ties to even. A magnitude above the code `highest` gets that code, and a
  /// NaN gets `nan`.
  REPRISE_HOST_DEVICE static std::uint8_t encode(float value, std::uint32_t highest,
                                                 std::uint32_t nan) {
    const auto whole = bits_as<std::uint32_t>(value);
    const std::uint32_t magnitude = whole & 0x7fffffffU;
    if (magnitude > 0x7f800000U) return static_cast<std::uint8_t>(nan);
    const std::uint32_t exponent = magnitude >> 23;
    std::uint32_t code = 0;
    if (exponent > rebias) {
      code = shift_rounded(magnitude - (rebias << 23), dropped);
    } else if (exponent + MantissaBits >= rebias) {
      code = shift_rounded((magnitude & 0x7fffffU) | 0x800000U, dropped + rebias + 1 - exponent);
    }
    if (code > highest) code = highest;
    return static_cast<std::uint8_t>(whole == magnitude ? code : code | sign);
  }

  /// The value of a code that is a finite number. Bits above the sign are ignored.
  REPRISE_HOST_DEVICE static float decode(std::uint32_t code) {
    const std::uint32_t magnitude = code & (sign - 1);
    const auto least = bits_as<float>((rebias + 1 - MantissaBits) << 23);
    const float value = magnitude >> MantissaBits == 0
                            ? static_cast<float>(magnitude) * least
                            : bits_as<float>((magnitude << dropped) + (rebias << 23));
    return (code & sign) != 0 ? -value : value;
  }

 private:
  static constexpr unsigned dropped = 23 - MantissaBits;                // of a float's mantissa
  static constexpr unsigned rebias = 128 - (1U << (ExponentBits - 1));  // float's bias less ours
};

REPRISE_HOST_DEVICE inline float float_nan() { return bits_as<float>(0x7fc00000U); }

}  // namespace reprise::inline REPRISE_ABI::detail
