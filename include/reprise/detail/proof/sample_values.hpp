#pragma once

// The values that trial runs take as inputs.

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/input_request.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The type of an element's numbers: its own, or a complex one's parts'.
constexpr DType part_of(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// The kind of generated values. Each hides faults that the other shows: roots and logarithms make
/// NaNs of the wide floats, a ReLU does nothing to the narrow ones, and a mask of zeros masks
/// nothing. Integers may be indices, so they are never larger than 1.
enum class Spread : std::uint8_t {
  narrow,       ///< Floats in (0, 1], and integers of 0.
  wide_floats,  ///< Floats in (-8, 8], and integers of 0.
  wide,         ///< The same floats, and integers of 1.
};

constexpr bool is_floating(DType dtype) { return dtype >= DType::float16; }

/// The bytes of the number 1.
inline Bytes one_of(DType dtype) {
  Bytes one(size_of(dtype));
  visit_dtype(part_of(dtype), [&]<class T>(T /*type*/) { write_at(one, 0, T(1)); });
  return one;
}

/// A float of 8 or 4 bits from random bits. The wide ones stay within 6, the most that 4 bits hold,
/// and the narrow ones never round to 0.
template <StorageOnlyElement T>
T small_float(Block128 bits, Spread spread) {
  const auto value = [spread](std::uint32_t word, float least) {
    const float unit = 1 - fraction<float>(word, 0);
    if (spread == Spread::narrow) return std::max(unit, least);
    return std::same_as<T, float8_e8m0fnu> ? std::max(6 * unit, least) : 12 * unit - 6;
  };
  if constexpr (std::same_as<T, float4_e2m1fn_x2>) {
    return T(value(bits.x, 0.5F), value(bits.y, 0.5F));
  } else {
    return T(value(bits.x, 0x1p-8F));
  }
}

inline Bytes generated(DType dtype, std::size_t bytes, Draw draw, Spread spread) {
  if (!is_floating(dtype)) return repeated(spread == Spread::wide ? one_of(dtype) : Bytes{}, bytes);
  Bytes sample(bytes);
  visit_dtype(part_of(dtype), [&]<class T>(T /*type*/) {
    if constexpr (FloatElement<T>) {
      for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
        const Block128 bits = philox(draw, at);
        const auto unit = 1 - fraction<T>(bits.x, bits.y);
        write_at(sample, at, T(spread == Spread::narrow ? unit : 16 * unit - 8));
      }
    } else if constexpr (StorageOnlyElement<T>) {
      for (std::size_t at = 0; at < bytes; ++at)
        write_at(sample, at, small_float<T>(philox(draw, at), spread));
    }
  });
  return sample;
}

/// The user's sample, else a generated one.
inline Bytes make_sample(const InputRequest& input, std::size_t bytes, Draw draw, Spread spread) {
  return input.sample.empty() ? generated(input.dtype, bytes, draw, spread)
                              : repeated(input.sample, bytes);
}

/// Generated values for input number `input` of a sample. They are a short pattern, which keeps
/// files small.
inline Bytes generated_pattern(const Signature& signature, std::uint64_t shape, std::size_t input) {
  constexpr std::int64_t period = 1021;  // a prime, so that rows differ
  const Parameter& parameter = signature.inputs[input];
  if (!is_floating(parameter.dtype)) return {};
  const std::int64_t count = input_shape(parameter, sizes_at(signature, shape)).count();
  const auto bytes = static_cast<std::size_t>(std::min(period, count)) * size_of(parameter.dtype);
  return generated(parameter.dtype, bytes, {0, input}, Spread::narrow);
}

/// The call that `verify` repeats.
inline Sample sample_call(const Signature& signature, const std::vector<InputRequest>& inputs,
                          std::optional<double> tolerance) {
  Sample sample{opt_shape(signature), {}, tolerance};
  const std::vector<std::int64_t> sizes = sizes_at(signature, sample.shape);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Bytes& given = inputs[i].sample;
    const auto count = static_cast<std::size_t>(input_shape(signature.inputs[i], sizes).count());
    if (!given.empty()) sample.given.push_back(i);
    sample.inputs.push_back(
        given.empty() ? generated_pattern(signature, sample.shape, i)
                      : repeated(given, std::min(given.size(), count * size_of(inputs[i].dtype))));
  }
  return sample;
}

}  // namespace reprise::inline REPRISE_ABI::detail
