#include <reprise/detail/proof/addresses.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/difference.hpp>
#include <reprise/detail/proof/sample_values.hpp>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace reprise;
using namespace reprise::detail;

namespace {

template <class T>
Bytes bytes_holding(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

TEST_CASE("a tolerance forgives rounding in floats, and nothing else", "[proof]") {
  const auto between = [](float expected, float actual, std::optional<double> tolerance) {
    return first_difference(DType::float32, bytes_holding<float>({5, expected}),
                            bytes_holding<float>({5, actual}), tolerance, 40);
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();
  CHECK(between(100, 100.5F, {}) == "has 100.5 at element 11 instead of 100");
  CHECK(between(0.0F, -0.0F, {}));
  CHECK_FALSE(between(100, 100.5F, 0.01));
  CHECK(between(100, 102, 0.01));
  CHECK(between(infinity, 1, 0.01));
  CHECK(between(1, std::numeric_limits<float>::quiet_NaN(), 0.01));
  CHECK(
      first_difference(DType::int32, bytes_holding<int>({1000}), bytes_holding<int>({1001}), 0.5));
}

TEST_CASE("a sample is the author's, else seeded floats in their range, else zeros or ones",
          "[proof]") {
  CHECK(make_sample({.name = "x", .dtype = DType::int8, .sample = bytes_holding<char>({1, 2})}, 3,
                    {}, Spread::wide) == bytes_holding<char>({1, 2, 1}));
  CHECK(make_sample({.name = "x", .dtype = DType::int32}, 8, {}, Spread::wide_floats) == Bytes(8));
  CHECK(make_sample({.name = "x", .dtype = DType::int32}, 8, {}, Spread::wide) ==
        bytes_holding<std::int32_t>({1, 1}));

  const auto bounds = [](Spread spread) {
    std::vector<float> values(1000);
    std::memcpy(values.data(), make_sample({}, 4000, {1, 0}, spread).data(), 4000);
    return std::pair(std::ranges::min(values), std::ranges::max(values));
  };
  const auto [low, high] = bounds(Spread::narrow);
  CHECK((low > 0 && low < 0.1F && high > 0.9F && high <= 1));
  const auto [lowest, highest] = bounds(Spread::wide);
  CHECK((lowest > -8 && lowest < -7 && highest > 7 && highest <= 8));
}

TEST_CASE("pieces cover a range, and split no aligned word", "[proof]") {
  constexpr std::uint64_t most = 4 << 20;
  CHECK(pieces_of({3, 2 * most}) == std::vector<Range>{{3, most - 3}, {most, most}, {2 * most, 3}});
  CHECK(pieces_of({3, 0}).empty());
}
