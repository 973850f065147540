// Kernels that convert to and from floats of 8 and 4 bits.

#include <reprise/launch.hpp>

#include <cstdint>
#include <vector>

#include "support/executables.hpp"

namespace {

/// Writes each input as each of the four types holds it.
struct ThroughSmallFloats {
  float* out;
  const float* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[4 * i] = static_cast<float>(rp::float8_e4m3fn(in[i]));
    out[4 * i + 1] = static_cast<float>(rp::float8_e5m2(in[i]));
    out[4 * i + 2] = static_cast<float>(rp::float8_e8m0fnu(in[i]));
    out[4 * i + 3] = rp::float4_e2m1fn_x2(0.0F, in[i]).second();
  }
};

}  // namespace

REPRISE_TEST_BOTH("a kernel converts to and from small floats", "[ops]") {
  rp::test::require_device<TestType>();
  const auto in = rp::test::floats<TestType>(rp::test::Values{0.35F, 100});
  const auto out = rp::empty<float, TestType>({8});
  rp::for_each_index<TestType>(2, ThroughSmallFloats{out.data(), in.data()});
  CHECK(out.to_vector() == rp::test::Values{0.34375F, 0.375F, 0.25F, 0.5F, 96, 96, 128, 6});
}
