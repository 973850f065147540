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
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::detail {

/// The type of an element's numbers: its own, or a complex one's parts'.
constexpr DType part_of(DType dtype) {
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

/// The range of seeded floats. Each hides faults that the other shows: roots and logarithms make
/// NaNs of the wide one, and a ReLU or a clamp does nothing to the narrow one.
enum class Spread : std::uint8_t {
  narrow,  ///< (0, 1]
  wide,    ///< (-8, 8]
};

/// Whether `spread` makes a difference to this input's sample.
inline bool has_seeded_floats(const InputRequest& input) {
  return input.sample.empty() && input.dtype >= DType::float16;
}

/// The user's sample, else seeded floats. Integers may be indices, so they are zeros.
inline Bytes make_sample(const InputRequest& input, std::size_t bytes, Draw draw, Spread spread) {
  Bytes sample = repeated(input.sample, bytes);
  if (!input.sample.empty()) return sample;
  visit_dtype(part_of(input.dtype), [&]<class T>(T /*type*/) {
    if constexpr (FloatElement<T>) {
      for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
        const Block128 bits = philox(draw, at);
        const auto unit = 1 - fraction<T>(bits.x, bits.y);
        write_at(sample, at, T(spread == Spread::narrow ? unit : 16 * unit - 8));
      }
    }
  });
  return sample;
}

/// The call that `verify` repeats. Seeded values are a short pattern, which keeps files small.
inline Sample sample_call(const Signature& signature, const std::vector<InputRequest>& inputs,
                          std::optional<double> tolerance) {
  constexpr std::size_t period = 1021;  // a prime, so that rows differ
  Sample sample{opt_shape(signature), {}, tolerance};
  const std::vector<std::int64_t> sizes = sizes_at(signature, sample.shape);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const InputRequest& input = inputs[i];
    const std::size_t each = size_of(input.dtype);
    const auto count = static_cast<std::size_t>(input_shape(signature.inputs[i], sizes).count());
    const std::size_t bytes = has_seeded_floats(input) ? period * each : input.sample.size();
    sample.inputs.push_back(
        make_sample(input, std::min(bytes, count * each), {0, i}, Spread::narrow));
  }
  return sample;
}

}  // namespace reprise::detail
