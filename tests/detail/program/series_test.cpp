#include <reprise/detail/program/series.hpp>

#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

namespace {

Series packed(const std::vector<std::int64_t>& values) {
  SeriesBuilder builder;
  for (const std::int64_t value : values) builder.push(value);
  return std::move(builder).finish();
}

std::vector<std::int64_t> unpacked(const Series& series, std::size_t count) {
  std::vector<std::int64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = series[i];
  return values;
}

}  // namespace

TEST_CASE("a staircase of any length is a few runs", "[program]") {
  std::vector<std::int64_t> grids;
  for (std::int64_t n = 100; n < 100'000; ++n) grids.push_back((n + 255) / 256);
  const Series series = packed(grids);
  CHECK(series.runs.size() == 2);
  CHECK((unpacked(series, grids.size()) == grids));
}

TEST_CASE("any values come back from a series exactly", "[program]") {
  std::mt19937_64 engine(GENERATE(range(0U, 50U)));
  const std::vector<std::int64_t> steps{0, 0, 1, 1, -7, INT64_MAX, INT64_MIN};
  std::vector<std::int64_t> values;
  std::uint64_t value = 0;
  while (values.size() < 300) {
    const auto step = static_cast<std::uint64_t>(steps[engine() % steps.size()]);
    const std::size_t period = 1 + engine() % 3;
    for (auto stairs = engine() % 5; stairs != 0; --stairs) {
      values.insert(values.end(), period, static_cast<std::int64_t>(value += step));
    }
  }
  CHECK(unpacked(packed(values), values.size()) == values);
}
