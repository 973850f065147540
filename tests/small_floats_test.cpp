// The storage-only element types: floats of 8 and 4 bits.

#include <reprise/any_input_info.hpp>
#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/saved_file.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "support/executables.hpp"

namespace {

template <class T>
concept HasArithmetic = requires(T x) { x + x; } || requires(T x) { x * 2.0F; };

static_assert(HasArithmetic<rp::float16> && !rp::is_storage_only(rp::DType::complex128));
static_assert(!HasArithmetic<rp::float8_e4m3fn> && !HasArithmetic<rp::float8_e5m2> &&
              !HasArithmetic<rp::float8_e8m0fnu> && !HasArithmetic<rp::float4_e2m1fn_x2>);
static_assert(rp::StorageOnlyElement<const rp::float8_e5m2> && !rp::StorageOnlyElement<void>);
static_assert(rp::name_of(rp::dtype_of<rp::float8_e8m0fnu>) == "float8_e8m0fnu");
static_assert(rp::size_of(rp::DType::float4_e2m1fn_x2) == 1);

template <class T>
float value_of_code(int code) {
  T element{};
  element.bits = static_cast<std::uint8_t>(code);
  if constexpr (std::is_same_v<T, rp::float4_e2m1fn_x2>) {
    return element.first();
  } else {
    return static_cast<float>(element);
  }
}

/// Checks each finite code up to `highest`, its negative, and the floats around each midpoint.
template <class T>
void check_small_rounding(int highest, int sign) {
  const auto code_of = [&](float value) { return T(value).bits & (2 * sign - 1); };
  for (int code = 0; code <= highest; ++code) {
    CAPTURE(rp::dtype_of<T>, code);
    const float value = value_of_code<T>(code);
    CHECK(code_of(value) == code);
    CHECK(code_of(-value) == code + sign);
    CHECK(value_of_code<T>(code + sign) == -value);
    if (code == highest) break;
    const float middle = (value + value_of_code<T>(code + 1)) / 2;
    CHECK(code_of(std::nextafter(middle, 0.0F)) == code);
    CHECK(code_of(middle) == code + code % 2);
    CHECK(code_of(std::nextafter(middle, 1e9F)) == code + 1);
  }
}

}  // namespace

TEST_CASE("small floats round to nearest, ties to even", "[tensor]") {
  check_small_rounding<rp::float8_e4m3fn>(0x7e, 0x80);
  check_small_rounding<rp::float8_e5m2>(0x7b, 0x80);
  check_small_rounding<rp::float4_e2m1fn_x2>(7, 8);
}

TEST_CASE("small floats have the ranges of their formats", "[tensor]") {
  using Limits = std::numeric_limits<float>;
  CHECK(value_of_code<rp::float8_e4m3fn>(1) == 0x1p-9F);
  CHECK(static_cast<float>(rp::float8_e4m3fn(464)) == 448);
  CHECK(std::isnan(static_cast<float>(rp::float8_e4m3fn(465))));
  CHECK(std::isnan(static_cast<float>(rp::float8_e4m3fn(-Limits::infinity()))));
  CHECK(rp::float8_e4m3fn(Limits::denorm_min()).bits == 0);

  CHECK(value_of_code<rp::float8_e5m2>(1) == 0x1p-16F);
  CHECK(static_cast<float>(rp::float8_e5m2(61439)) == 57344);
  CHECK(static_cast<float>(rp::float8_e5m2(-61440)) == -Limits::infinity());
  CHECK(std::isnan(static_cast<float>(rp::float8_e5m2(Limits::quiet_NaN()))));

  CHECK(rp::float4_e2m1fn_x2(0.5F, -1e9F).bits == 0xf1);
  CHECK(rp::float4_e2m1fn_x2(Limits::quiet_NaN(), 1.5F).bits == 0x37);
  CHECK(rp::float4_e2m1fn_x2(0.5F, -3).second() == -3);
}

TEST_CASE("a scale of 8 bits is a power of two, or a NaN", "[tensor]") {
  using Scale = rp::float8_e8m0fnu;
  for (int code = 0; code < 0xff; ++code) {
    CAPTURE(code);
    const float power = std::ldexp(1.0F, code - 127);
    CHECK(value_of_code<Scale>(code) == power);
    CHECK(Scale(power).bits == code);
    CHECK(Scale(std::nextafter(1.5F * power, 0.0F)).bits == code);
    CHECK(Scale(1.5F * power).bits == code + 1);
  }
  for (const float value : {0x1p-140F, 0.0F, -0.0F}) CHECK(Scale(value).bits == 0);
  CHECK(static_cast<float>(Scale(-4.0F)) == 4);
  CHECK(std::isnan(static_cast<float>(Scale(std::numeric_limits<float>::infinity()))));
}

REPRISE_TEST_BOTH("tensors of small floats print their values", "[tensor]") {
  rp::test::require_device<TestType>();
  using rp::detail::text;
  CHECK_THAT(text(rp::full<rp::float8_e4m3fn, TestType>({2}, rp::float8_e4m3fn(0.3F))),
             ContainsSubstring("([0.3125, 0.3125], float8_e4m3fn[2], "));
  CHECK_THAT(text(rp::ones<rp::float4_e2m1fn_x2, TestType>({1})),
             ContainsSubstring("([(1,1)], float4_e2m1fn_x2[1], "));
}

REPRISE_TEST_BOTH("every bit of a small float passes through calls and files", "[file]") {
  rp::test::require_saving<TestType>();
  using Any = rp::AnyTensor<TestType>;
  const rp::DType dtype = GENERATE(rp::DType::float8_e4m3fn, rp::DType::float8_e5m2,
                                   rp::DType::float8_e8m0fnu, rp::DType::float4_e2m1fn_x2);
  const bool safetensors = GENERATE(false, true);
  std::vector<std::uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), std::uint8_t{0});
  const Any weight = Any::from_bytes(std::as_bytes(std::span(codes)), dtype, {256});
  const std::vector<rp::AnyInputInfo> inputs{rp::AnyInputInfo{"x", dtype, {3}}};
  const auto compiled = rp::compile<TestType>(
      [&](std::span<const Any> in) { return std::vector<Any>{in[0], weight}; },
      {.weights = {{"weight", weight}}}, inputs);
  const rp::test::TemporaryFile file;
  compiled.save(file.path(), {.safetensors = safetensors});
  CHECK(rp::SavedFile(file.path()).weights().front().dtype == dtype);
  CHECK(file.read().find("\"small_floats\"") != std::string::npos);

  const Any x = Any::from_bytes(std::as_bytes(std::span(codes).last(3)), dtype, {3});
  const auto outputs = rp::Executable<TestType>::load(file.path())(x);
  CHECK(outputs[0].dtype() == dtype);
  CHECK(outputs[0].to_bytes() == x.to_bytes());
  CHECK(outputs[1].to_bytes() == weight.to_bytes());
}

REPRISE_TEST_BOTH("small floats that read as an address are data", "[file]") {
  rp::test::require_saving<TestType>();
  using Any = rp::AnyTensor<TestType>;
  const auto unrelated = rp::ones<float, TestType>({64});
  const std::vector<rp::detail::Address> words(1, rp::detail::address_of(unrelated.data()));
  const Any weight = Any::from_bytes(std::as_bytes(std::span(words)), rp::DType::float8_e5m2, {8});
  const auto compiled =
      rp::compile<TestType>([&] { return Any(weight); }, {.weights = {{"weight", weight}}});
  const rp::test::TemporaryFile file;
  compiled.save(file.path());
  CHECK(rp::Executable<TestType>::load(file.path())()[0].to_bytes() == weight.to_bytes());
}

TEST_CASE("a small float cannot be a scalar input", "[call]") {
  CHECK_ERROR(rp::AnyInputInfo::scalar("k", rp::DType::float8_e5m2), rp::ArgumentError, "rank 0");
}
