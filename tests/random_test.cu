// The state of a device's generator.

#include <reprise/compile.hpp>
#include <reprise/ops.hpp>
#include <reprise/random.hpp>

#include <cstdint>

#include "support/executables.hpp"

using namespace rp::test;

REPRISE_TEST_BOTH("a generator's state is its seed and a count of draws", "[random]") {
  require_device<TestType>();
  rp::manual_seed<TestType>(42);
  CHECK(rp::get_rng_state<TestType>() == rp::RngState{42, 0});
  static_cast<void>(rp::uniform<float, TestType>({100}));
  CHECK(rp::detail::text(rp::get_rng_state<TestType>()) == "RngState(seed 42, offset 1)");
  CHECK(rp::initial_seed<TestType>() == 42);
  rp::set_rng_state<TestType>(rp::RngState{7, 3});
  CHECK(rp::initial_seed<TestType>() == 7);
}

REPRISE_TEST_BOTH("a restored state repeats its numbers, eagerly and in executables", "[random]") {
  require_device<TestType>();
  const auto draw = [] {
    const auto first = rp::uniform<float, TestType>({4});
    return first + rp::uniform<float, TestType>({4});
  };
  // The second draw carries into the offset's upper half.
  const rp::RngState state{~std::uint64_t{0}, 0xffff'ffff};
  rp::set_rng_state<TestType>(state);
  const auto executable = compiled_then_loaded(rp::compile<TestType>(draw));
  REQUIRE(rp::get_rng_state<TestType>() == state);

  const auto queued = executable();
  const rp::RngState after = rp::get_rng_state<TestType>();
  rp::set_rng_state<TestType>(state);
  const Values eager = values(draw());
  CHECK(values(queued) == eager);
  CHECK(rp::get_rng_state<TestType>() == after);
  CHECK(values(executable()) != eager);
  rp::set_rng_state<TestType>(state);
  CHECK(values(executable()) == eager);
}

REPRISE_TEST_BOTH("a state means the same on another device, and sets only that one", "[random]") {
  require_device<TestType>();
  const rp::RngState state{5, 9};
  rp::set_rng_state<TestType>(state, 0);
  const Values expected = values(rp::uniform<float, TestType>({4}, 0));
  rp::set_rng_state<rp::cpu>(state, 1);
  CHECK(rp::get_rng_state<TestType>(0) == rp::RngState{5, 10});
  CHECK(values(rp::uniform<float, rp::cpu>({4}, 1)) == expected);
}

REPRISE_TEST_BOTH("a function that is compiled may not read or set the state", "[random]") {
  require_device<TestType>();
  rp::manual_seed<TestType>(3);
  const auto gets = [] { static_cast<void>(rp::get_rng_state<TestType>()); };
  const auto reads_seed = [] { static_cast<void>(rp::initial_seed<TestType>()); };
  const auto sets = [] { rp::set_rng_state<TestType>(rp::RngState{1, 2}); };
  CHECK_ERROR(rp::compile<TestType>(gets), rp::CaptureError, "reads the seed or the generator's");
  CHECK_ERROR(rp::compile<TestType>(reads_seed), rp::CaptureError, "reads the seed");
  CHECK_ERROR(rp::compile<TestType>(sets), rp::CaptureError, "sets the seed or the generator's");
  CHECK(rp::get_rng_state<TestType>() == rp::RngState{3, 0});
}
