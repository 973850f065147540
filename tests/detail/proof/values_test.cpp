#include <reprise/detail/proof/addresses.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/difference.hpp>
#include <reprise/detail/proof/sample_values.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <set>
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

TEST_CASE("small floats are compared by value, and poison is never close to a number", "[proof]") {
  const auto between = [](DType dtype, std::uint8_t expected, std::uint8_t actual,
                          std::optional<double> tolerance) {
    return first_difference(dtype, Bytes{std::byte{0}, std::byte{expected}},
                            Bytes{std::byte{0}, std::byte{actual}}, tolerance);
  };
  CHECK(between(DType::float8_e4m3fn, 0x38, 0x39, 0.1) == "has 1.125 at element 1 instead of 1");
  CHECK_FALSE(between(DType::float8_e4m3fn, 0x38, 0x39, 0.125));
  CHECK(between(DType::float8_e5m2, 0x00, 0x80, {}) == "has -0 at element 1 instead of 0");
  CHECK(between(DType::float8_e5m2, 0x7c, 0x7b, 1e9));
  CHECK(between(DType::float8_e8m0fnu, 127, 128, 0.9) == "has 2 at element 1 instead of 1");
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2, DType::float8_e8m0fnu})
    CHECK(between(dtype, 0x40, std::to_integer<std::uint8_t>(poison), 1e9));

  constexpr DType pairs = DType::float4_e2m1fn_x2;
  CHECK_FALSE(between(pairs, 0x22, 0x33, 0.5));
  CHECK(between(pairs, 0x22, 0x24, 0.5) == "has (2,1) at element 1 instead of (1,1)");
  CHECK(between(pairs, 0x22, 0x42, 0.5) == "has (1,2) at element 1 instead of (1,1)");
}

TEST_CASE("generated small floats vary, and are finite and in their range", "[proof]") {
  const DType dtype = GENERATE(DType::float8_e4m3fn, DType::float8_e5m2, DType::float8_e8m0fnu,
                               DType::float4_e2m1fn_x2);
  const Spread spread = GENERATE(Spread::narrow, Spread::wide);
  const bool positive = spread == Spread::narrow || dtype == DType::float8_e8m0fnu;
  std::vector<float> values;
  visit_dtype(dtype, [&]<class T>(T /*type*/) {
    if constexpr (StorageOnlyElement<T>) {
      const Bytes sample = generated(dtype, 4000, Draw{1, 0}, spread);
      for (std::size_t at = 0; at < sample.size(); ++at) {
        const T element = read_at<T>(sample, at);
        if constexpr (dtype_of<T> == DType::float4_e2m1fn_x2) {
          values.insert(values.end(), {element.first(), element.second()});
        } else {
          values.push_back(static_cast<float>(element));
        }
      }
    }
  });
  REQUIRE(std::ranges::all_of(values, [&](float value) {
    return value > (positive ? 0.0F : -8.0F) && value <= (spread == Spread::narrow ? 1.0F : 8.0F);
  }));
  CHECK(std::set(values.begin(), values.end()).size() > 1);
  CHECK((std::ranges::min(values) < 0) == !positive);
}

TEST_CASE("pieces cover a range, and split no aligned word", "[proof]") {
  constexpr std::uint64_t most = 4 << 20;
  CHECK(pieces_of({3, 2 * most}) == std::vector<Range>{{3, most - 3}, {most, most}, {2 * most, 3}});
  CHECK(pieces_of({3, 0}).empty());
}
