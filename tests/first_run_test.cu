// Work that a function does only on first meeting a shape happens for real, or is refused.

#include <reprise/random.hpp>

#include <map>
#include <optional>
#include <utility>

#include "support/functions.hpp"

using namespace rp::test;

namespace {

rp::InputInfo<float> up_to(std::int64_t most) { return {"x", {rp::Dim("n", 1, 1, most)}}; }

/// Breaks a capture as a library does that waits for its plan.
template <class Tag>
void wait_like_a_library() {
  try {
    Backend<Tag>::synchronize(rp::current_stream<Tag>().native_handle());
  } catch (const rp::Error&) {
    throw std::runtime_error("the library failed");
  }
}

}  // namespace

REPRISE_TEST_BOTH("a table that is made for each shape has its values", "[first_run]") {
  require_saving<TestType>();
  const bool breaks = GENERATE(false, true);
  const rp::CompileOptions<TestType> options{.warm_up = GENERATE(false, true)};
  std::map<std::int64_t, Floats<TestType>> tables;
  std::int64_t planned = 0;
  const auto scale = [&](const Floats<TestType>& x) {
    const std::int64_t n = x.size();
    if (!tables.contains(n)) tables[n] = rp::ones<float, TestType>({n}) * static_cast<float>(n);
    if (breaks && planned < n) {
      wait_like_a_library<TestType>();
      planned = n;
    }
    return x * tables[n];
  };
  const auto scaled = reloaded(rp::compile<TestType>(scale, options, up_to(70)));
  for (std::size_t n = 1; n <= 70; ++n) {
    const Values expected(n, static_cast<float>(n));
    CHECK(values(scaled(rp::ones<float, TestType>({n}))) == expected);
    CHECK(values(tables.at(static_cast<std::int64_t>(n))) == expected);
  }
}

REPRISE_TEST_BOTH("a table that was made before a failure has its values", "[first_run]") {
  require_device<TestType>();
  const std::int64_t from = GENERATE(1, 3);
  const auto count = rp::zeros<float, TestType>({});
  std::optional<Floats<TestType>> table;
  const auto scale = [&](const Floats<TestType>& x) {
    count += 1;
    if (x.size() < from) return x * 10;
    if (!table) {
      table = floats<TestType>({10, 10, 10, 10});
      rp::current_stream<TestType>().synchronize();
    }
    return x * table->slice(0, x.size());
  };
  rp::CompileOptions<TestType> options{.state = {{"count", count}}};
  CHECK_ERROR(rp::compile<TestType>(scale, options, up_to(4)), rp::CaptureError, "warm_up");
  CHECK(values(count) == Values{0});
  options.warm_up = true;
  const auto scaled = rp::compile<TestType>(scale, options, up_to(4));
  CHECK(values(scaled(floats<TestType>({1, 2, 3}))) == Values{10, 20, 30});
}

REPRISE_TEST_BOTH("state that only a first run sets is refused", "[first_run]") {
  require_device<TestType>();
  const std::int64_t from = GENERATE(1, 2);
  const bool breaks = GENERATE(false, true);
  const auto total = rp::zeros<float, TestType>({});
  bool is_set = false;
  bool is_planned = !breaks;
  const auto add = [&](const Floats<TestType>& x) {
    if (x.size() >= from && !std::exchange(is_set, true)) total += 100;
    if (x.size() >= from && !is_planned) {
      wait_like_a_library<TestType>();
      is_planned = true;
    }
    return x + (total += 1);
  };
  const rp::CompileOptions<TestType> options{.state = {{"total", total}},
                                             .warm_up = GENERATE(false, true)};
  const bool is_captured_twice = from == 2 && !breaks && !options.warm_up;
  CHECK_ERROR(rp::compile<TestType>(add, options, up_to(2)), rp::CaptureError,
              is_captured_twice ? "different work" : "first run changes state");
  CHECK(values(total) == Values{0});
}

REPRISE_TEST_BOTH("a first run may make a table beside the usual work on state", "[first_run]") {
  require_device<TestType>();
  const auto total = rp::zeros<float, TestType>({2});
  const bool breaks = GENERATE(false, true);
  std::optional<Floats<TestType>> table;
  const auto add = unary<TestType>(
      [&](const Floats<TestType>& x) {
        total += x + rp::uniform<float, TestType>({2}) * 0;
        if (breaks && !table) wait_like_a_library<TestType>();
        if (!table) table = floats<TestType>({10, 20});
        return total + *table;
      },
      {.state = {{"total", total}}});
  CHECK(values(add(floats<TestType>({1, 2}))) == Values{11, 22});
}

REPRISE_TEST_BOTH("one table that is refilled for each shape is refused", "[first_run]") {
  require_device<TestType>();
  const auto table = foreign_floats<TestType>({0, 0, 0, 0});
  const auto one = floats<TestType>({1, 1, 1, 1});
  float* const raw = table.data();
  std::int64_t last = 0;
  const auto add_size = [&](const Floats<TestType>& x) {
    if (std::exchange(last, x.size()) != x.size()) {
      const auto step = one * static_cast<float>(x.size()) - plus_raw(one * 0, raw);
      rp::for_each_index<TestType>(4, Accumulate{raw, step.data()});
    }
    return plus_raw(x, raw);
  };
  rp::CompileOptions<TestType> options{.warm_up = true};
  if (GENERATE(false, true)) options.state.emplace_back("table", table);
  CHECK_ERROR(rp::compile<TestType>(add_size, options, up_to(GENERATE(2, 4))), rp::CaptureError,
              "no call would repeat");
}

REPRISE_TEST_BOTH("random numbers that only a first run draws are refused", "[first_run]") {
  require_device<TestType>();
  std::optional<Floats<TestType>> noise;
  const auto add_noise = [&](const Floats<TestType>& x) {
    if (!noise) noise = rp::uniform<float, TestType>({2});
    return x + *noise;
  };
  CHECK_ERROR(unary<TestType>(add_noise, {.warm_up = GENERATE(false, true)}), rp::CaptureError,
              "draw them before compile");
}
