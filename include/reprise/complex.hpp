#pragma once

#include <reprise/detail/base/config.hpp>

#include <concepts>
#include <ostream>

namespace reprise::inline REPRISE_ABI {

/// A complex number laid out and aligned as CUDA's `cuFloatComplex` or `cuDoubleComplex`.
template <std::floating_point T>
struct alignas(2 * sizeof(T)) complex {  // NOLINT(readability-identifier-naming): as std::complex
  T real;
  T imag;

  complex() = default;
  REPRISE_HOST_DEVICE constexpr complex(T re, T im = 0) : real(re), imag(im) {}

  friend REPRISE_HOST_DEVICE constexpr bool operator==(complex a, complex b) {
    return a.real == b.real && a.imag == b.imag;
  }
  friend REPRISE_HOST_DEVICE constexpr complex operator+(complex a, complex b) {
    return {a.real + b.real, a.imag + b.imag};
  }
  friend REPRISE_HOST_DEVICE constexpr complex operator-(complex a, complex b) {
    return {a.real - b.real, a.imag - b.imag};
  }
  friend REPRISE_HOST_DEVICE constexpr complex operator*(complex a, complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
  /// Divides by Smith's method, which scales by the larger part of `b` so that no square overflows.
  friend REPRISE_HOST_DEVICE constexpr complex operator/(complex a, complex b) {
    if ((b.real < 0 ? -b.real : b.real) < (b.imag < 0 ? -b.imag : b.imag)) {
      a = {a.imag, -a.real};
      b = {b.imag, -b.real};
    }
    const T ratio = b.imag / b.real;
    const T scale = b.real + b.imag * ratio;
    return {(a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale};
  }
  /// Prints "(1,2)", as `std::complex` does.
  friend std::ostream& operator<<(std::ostream& out, complex z) {
    return out << '(' << z.real << ',' << z.imag << ')';
  }
};

}  // namespace reprise::inline REPRISE_ABI
