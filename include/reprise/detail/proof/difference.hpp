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

namespace reprise::detail {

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
    if constexpr (FloatElement<T> || std::integral<T>) {
      using Number = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
      for (std::size_t at = 0; at < actual.size() && !found; at += sizeof(T)) {
        if (std::memcmp(&expected[at], &actual[at], sizeof(T)) == 0) continue;
        const auto x = read_at<Number>(expected, at);
        const auto y = read_at<Number>(actual, at);
        if constexpr (FloatElement<T>) {
          const double scale = std::max(1.0, std::abs(double{x}));
          if (tolerance && std::isfinite(scale) &&
              std::abs(double{x} - double{y}) <= *tolerance * scale)
            continue;
        }
        found =
            text("has ", +y, " at element ", (offset + at) / size_of(dtype), " instead of ", +x);
      }
    }
  });
  return found;
}

}  // namespace reprise::detail
