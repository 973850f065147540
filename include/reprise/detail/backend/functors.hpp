#pragma once

// The bodies of the built-in kernels. A `cpu` file holds their names and their members' bytes, so
// neither names nor layouts may change.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/dtype.hpp>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

template <class T>
concept Numeric =
    Element<T> && !StorageOnlyElement<T> && !std::same_as<std::remove_const_t<T>, bool>;

template <class T>
concept Ordered = Numeric<T> && (std::integral<T> || FloatElement<T>);

/// Integers are widened to unsigned, so that overflow wraps on both tags.
template <class T>
using Wrapping = std::conditional_t<std::integral<T>,
                                    std::conditional_t<sizeof(T) == 8, std::uint64_t, unsigned>, T>;

struct Add {
  static constexpr const char* name = "add";
  template <class T>
  REPRISE_HOST_DEVICE static T apply(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  }
};

struct Subtract {
  static constexpr const char* name = "subtract";
  template <class T>
  REPRISE_HOST_DEVICE static T apply(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
  }
};

struct Multiply {
  static constexpr const char* name = "multiply";
  template <class T>
  REPRISE_HOST_DEVICE static T apply(T a, T b) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
  }
};

struct Divide {
  static constexpr const char* name = "divide";
  template <class T>
  REPRISE_HOST_DEVICE static T apply(T a, T b) {
    if constexpr (std::integral<T>) {  // the two cases in which a CPU traps
      if (b == 0) return 0;
      if constexpr (std::is_signed_v<T>) {
        if (b == -1) return Subtract::apply(T{0}, a);
      }
    }
    return static_cast<T>(a / b);
  }
};

/// A stride of 0 repeats an operand's only element.
template <class Op, class T>
struct Binary {
  T* out;
  const T* a;
  const T* b;
  std::int32_t a_stride;
  std::int32_t b_stride;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = Op::apply(a[i * a_stride], b[i * b_stride]);
  }
};

/// Swaps the operands, for a host value on the left of an operation that does not commute.
template <class Op>
struct Reversed {
  template <class T>
  REPRISE_HOST_DEVICE static T apply(T a, T b) {
    return Op::apply(b, a);
  }
};

template <class Op, class T>
struct WithValue {
  T* out;
  const T* in;
  // The first element is the value. The rest take the place of padding, which would hold garbage.
  T value[sizeof(T) < 8 ? 8 / sizeof(T) : 1];  // NOLINT(*-avoid-c-arrays): read in device code

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = Op::apply(in[i], value[0]); }
};

template <class T>
struct Relu {
  T* out;
  const T* in;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if constexpr (std::is_unsigned_v<T>) {
      out[i] = in[i];
    } else {
      out[i] = in[i] < T(0) ? T(0) : in[i];  // a NaN passes through
    }
  }
};

/// Repeats a row of `width` elements.
template <class T>
struct Tile {
  T* out;
  const T* row;
  std::int64_t width;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = row[i % width]; }
};

/// The top bits of two random words as a fraction in [0, 1), with as many bits as `T` holds
/// exactly.
template <FloatElement T>
REPRISE_HOST_DEVICE T fraction(std::uint32_t high, std::uint32_t low) {
  if constexpr (std::same_as<T, double>) {
    return static_cast<double>((std::uint64_t{high} << 32 | low) >> 11) * 0x1p-53;
  } else {
    constexpr int digits = std::same_as<T, float> ? 24 : std::same_as<T, float16> ? 11 : 8;
    return static_cast<float>(high >> (32 - digits)) / static_cast<float>(1 << digits);
  }
}

template <class T>
struct Uniform {
  T* out;
  Draw draw;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    const Block128 bits = philox(draw, static_cast<std::uint64_t>(i));
    out[i] = fraction<T>(bits.x, bits.y);
  }
};

/// The Box-Muller transform.
template <class T>
struct Normal {
  T* out;
  Draw draw;

  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    using Real = std::conditional_t<std::same_as<T, double>, double, float>;
    const Block128 bits = philox(draw, static_cast<std::uint64_t>(i));
    const Real radius = std::sqrt(-2 * std::log(1 - fraction<Real>(bits.x, bits.y)));
    const Real angle = static_cast<Real>(6.283185307179586) * fraction<Real>(bits.z, bits.w);
    out[i] = radius * std::cos(angle);
  }
};

/// The `cpu` tag's matrix product: `out = a * b`, or `out += a * b`, where `a` has `inner` columns
/// and `out` has `columns`.
template <class T>
struct Product {
  using Sum = std::conditional_t<std::same_as<T, double>, double, float>;

  T* out;
  const T* a;
  const T* b;
  std::int64_t inner;
  std::int64_t columns;
  std::int32_t b_transposed;
  std::int32_t accumulate;

  void operator()(std::int64_t i) const {
    const T* row = a + i / columns * inner;
    const T* column = b + i % columns * (b_transposed != 0 ? inner : 1);
    const std::int64_t stride = b_transposed != 0 ? 1 : columns;
    Sum sum = 0;
    for (std::int64_t k = 0; k < inner; ++k) sum += Sum{row[k]} * Sum{column[k * stride]};
    out[i] = accumulate != 0 ? sum + Sum{out[i]} : sum;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
