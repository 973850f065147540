#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/proof/sample_values.hpp>
#include <reprise/dtype.hpp>

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

/// Whether a tolerance forgives the difference between two elements. It forgives none in integers.
template <class T>
bool is_close(T expected, T actual, double tolerance) {
  if constexpr (std::integral<T>) {
    return false;
  } else if constexpr (std::same_as<T, float4_e2m1fn_x2>) {
    return is_close(expected.first(), actual.first(), tolerance) &&
           is_close(expected.second(), actual.second(), tolerance);
  } else if constexpr (StorageOnlyElement<T>) {
    return is_close(static_cast<float>(expected), static_cast<float>(actual), tolerance);
  } else {
    const double scale = std::max(1.0, std::abs(double{expected}));
    return std::isfinite(scale) && std::abs(double{expected} - double{actual}) <= tolerance * scale;
  }
}

/// Where `actual` first differs from `expected`, as in "has 3 at element 7 instead of 2". They have
/// one size, and begin `offset` bytes into their tensors. Without a tolerance any bit counts; with
/// one, floats match if `|expected - actual| <= tolerance * max(1, |expected|)`.
inline std::optional<std::string> first_difference(DType dtype, const Bytes& expected,
                                                   const Bytes& actual,
                                                   std::optional<double> tolerance,
                                                   std::uint64_t offset = 0) {
  std::optional<std::string> found;
  if (expected == actual) return found;
  visit_dtype(part_of(dtype), [&]<class T>(T /*type*/) {
    if constexpr (FloatElement<T> || StorageOnlyElement<T> || std::integral<T>) {
      using Number = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
      using Shown = std::conditional_t<std::integral<T> && sizeof(T) == 1, int, Number>;
      for (std::size_t at = 0; at < actual.size() && !found; at += sizeof(T)) {
        if (std::memcmp(&expected[at], &actual[at], sizeof(T)) == 0) continue;
        const auto x = read_at<Number>(expected, at);
        const auto y = read_at<Number>(actual, at);
        if (tolerance && is_close(x, y, *tolerance)) continue;
        found = text("has ", Shown{y}, " at element ", (offset + at) / size_of(dtype),
                     " instead of ", Shown{x});
      }
    }
  });
  return found;
}

}  // namespace reprise::inline REPRISE_ABI::detail
