#pragma once

// Converts arrays from one element type to another.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>

#include <cmath>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "array.hpp"

namespace reprise::command {

/// Holds any element exactly, since a `long double` has 64 bits of precision or more.
using Number = std::complex<long double>;
static_assert(std::numeric_limits<long double>::digits >= 64);

namespace conversion {

template <class T>
concept Complex = requires(T value) { value.imag; };

template <class T>
Number read(std::span<const std::byte> bytes) {
  const T value = detail::read_at<T>(bytes, 0);
  if constexpr (Complex<T>) {
    return {value.real, value.imag};
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<long double>(value);
  } else {
    return static_cast<float>(value);
  }
}

/// The nearest value. Nothing for a finite one that is past the type's range.
template <FloatElement T>
std::optional<T> nearest(long double value) {
  T result{};
  if constexpr (std::floating_point<T>) {
    result = static_cast<T>(value);
  } else {
    // An inexact float gets an odd last bit, so that rounding it again finds no false tie.
    auto wide = static_cast<float>(value);
    if (std::isfinite(wide) && wide != value && detail::bits_as<std::uint32_t>(wide) % 2 == 0)
      wide = std::nextafter(wide, wide < value ? HUGE_VALF : -HUGE_VALF);
    result = wide;
  }
  return std::isinf(static_cast<double>(result)) == std::isinf(value) ? std::optional(result)
                                                                      : std::nullopt;
}

template <class T>
std::optional<T> rounded(Number number) {
  if constexpr (std::same_as<T, bool>) {
    return number != Number{};
  } else if constexpr (std::integral<T>) {
    const long double whole = std::trunc(number.real());
    const bool fits =
        whole >= std::numeric_limits<T>::min() && whole <= std::numeric_limits<T>::max();
    return fits ? std::optional(static_cast<T>(whole)) : std::nullopt;
  } else if constexpr (Complex<T>) {
    const auto real = nearest<decltype(T::real)>(number.real());
    const auto imag = nearest<decltype(T::imag)>(number.imag());
    return real && imag ? std::optional(T{*real, *imag}) : std::nullopt;
  } else {
    return nearest<T>(number.real());
  }
}

/// Returns false if the type has no value near the number.
template <class T>
bool write(Number number, std::span<std::byte> bytes) {
  const std::optional<T> value = rounded<T>(number);
  if (value) detail::write_at(bytes, 0, *value);
  return value.has_value();
}

struct Codec {
  explicit Codec(DType dtype) {
    visit_dtype(dtype, [this]<class T>(T /*type*/) {
      if constexpr (!StorageOnlyElement<T>) get = read<T>, put = write<T>;
    });
  }

  Number (*get)(std::span<const std::byte>) = nullptr;
  bool (*put)(Number, std::span<std::byte>) = nullptr;
};

inline bool same(long double a, long double b) {
  return a == b || (std::isnan(a) && std::isnan(b));
}

}  // namespace conversion

/// Whether a conversion may change values.
enum class Rounding : std::uint8_t { refused, allowed };

/// Throws `ArgumentError`, whose message is to follow the array's name.
inline Array converted(Array array, DType dtype, Rounding rounding) {
  if (array.dtype == dtype) return array;
  const auto refuse = [&](const auto&... problem) {
    throw ArgumentError(detail::text("holds ", array.dtype, ", but must be ", dtype, problem...));
  };
  if (is_storage_only(dtype))
    refuse("; save an array of that type's bits as array.view([('", dtype, "', 'u1')])");
  if (is_storage_only(array.dtype)) refuse("; convert it first");

  const conversion::Codec from(array.dtype);
  const conversion::Codec to(dtype);
  const auto count = static_cast<std::size_t>(array.shape.count());
  detail::Bytes bytes(count * size_of(dtype));
  for (std::size_t i = 0; i < count; ++i) {
    const Number given = from.get(std::span(array.bytes).subspan(i * size_of(array.dtype)));
    const std::span place = std::span(bytes).subspan(i * size_of(dtype));
    if (!to.put(given, place))
      refuse(", and element ", i, ", which is ", given.real(), ", is out of that range");
    const Number kept = to.get(place);
    if (rounding == Rounding::refused && !(conversion::same(kept.real(), given.real()) &&
                                           conversion::same(kept.imag(), given.imag())))
      refuse(", which would change element ", i, "; add --cast to allow that");
  }
  return {dtype, array.shape, std::move(bytes)};
}

/// NumPy has no bfloat16, so in its files float32 stands in for that.
inline Array for_numpy(Array array) {
  const DType dtype = array.dtype == DType::bfloat16 ? DType::float32 : array.dtype;
  return converted(std::move(array), dtype, Rounding::refused);
}

}  // namespace reprise::command
