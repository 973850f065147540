#pragma once

// What the suites that run on both tags share.

#include <reprise/device.hpp>
#include <reprise/error.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <vector>

#include "support/catch.hpp"
#include "support/environment.hpp"

namespace rp = reprise;

/// A test case whose body runs once with `TestType` as each tag that the build has a back end for.
/// It starts with `require_device`.
#if REPRISE_WITH_CUDA
#define REPRISE_TEST_BOTH(name, tags) TEMPLATE_TEST_CASE(name, tags, rp::cpu, rp::gpu<>)
#else
#define REPRISE_TEST_BOTH(name, tags) TEMPLATE_TEST_CASE(name, tags, rp::cpu)
#endif

/// Checks that an expression throws exactly this kind of error, with `part` in its message.
#define CHECK_ERROR(expression, Kind, part) \
  CHECK_THROWS_MATCHES(expression, Kind, MessageMatches(ContainsSubstring(part)))

namespace reprise::test {

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// Skips the case if the tag has no device, or fails it under REPRISE_REQUIRE_GPU=1.
template <DeviceTag Tag = gpu<>>
void require_device() {
  if (is_available<Tag>()) return;
  if (environment_sets("REPRISE_REQUIRE_GPU")) FAIL("there is no GPU, and REPRISE_REQUIRE_GPU=1");
  REPRISE_SKIP("no GPU");
}

/// Skips the case unless the tag has this many devices.
template <DeviceTag Tag = gpu<>>
void require_devices(int count) {
  require_device<Tag>();
  if (device_count<Tag>() < count) REPRISE_SKIP(detail::text("fewer than ", count, " GPUs"));
}

/// Skips the case in a small address space, where `save` refuses a pointer in memory of no known
/// type, since it also reads as two numbers.
inline void require_high_addresses() {
  if (detail::address_of(empty<float, cpu>({1}).data()) >> 42 == 0) REPRISE_SKIP("low addresses");
}

/// The number of `cpu` devices in the test program.
inline constexpr int cpu_devices = 3;

template <DeviceTag Tag>
Tensor<float, Tag> floats(const std::vector<float>& values) {
  return Tensor<float, Tag>::from_host(values, {values.size()});
}

/// Holds a stream busy until `open`, or the end of the scope. It gives up after some seconds, so a
/// call that wrongly waits fails its test instead of hanging.
///
/// A GPU runs one host callback at a time, may load a kernel only when idle, and maps many streams
/// to one queue. So hold one stream at a time, warm kernels up first, and make the streams that
/// must run meanwhile just before or after the held one.
class Gate {
 public:
  template <DeviceTag Tag>
  explicit Gate(const Stream<Tag>& stream) {
    stream.enqueue(
        [opened = opened_.get_future().share()] { opened.wait_for(std::chrono::seconds(10)); });
  }

  void open() { opened_ = {}; }  // a broken promise wakes its waiter

 private:
  std::promise<void> opened_;
};

}  // namespace reprise::test
