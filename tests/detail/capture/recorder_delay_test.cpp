#include <reprise/detail/capture/recorder_delay.hpp>

#include <chrono>
#include <vector>

#include "support/catch.hpp"

namespace recorder_delay_test {

using namespace reprise::detail;

TEST_CASE("a recorder delays each wait in a chain that no early trigger hides", "[optimize]") {
  const Node first{KernelOp{0}};
  const Node second{KernelOp{1}};
  const std::chrono::nanoseconds one = recorder_delay({{first, first}, {{0, 1}}}, {});
  REQUIRE(one.count() > 0);

  Graph chain{{first, second, second, first}, {{0, 1}, {1, 2}, {2, 3}}};
  CHECK(recorder_delay(chain, {}) == 3 * one);
  CHECK(recorder_delay(chain, {.early_launch = true}) == 3 * one);
  const Tuning early{.early_launch = true, .triggers = {Trigger::at_end, Trigger::after_wait}};
  CHECK(recorder_delay(chain, early) == one);
  chain.edges[0].from_port = chain.edges[0].type = programmatic;
  CHECK(recorder_delay(chain, {}) == 2 * one);
}

TEST_CASE("a recorder does not delay a graph that has parallel nodes", "[optimize]") {
  const std::vector nodes(3, Node{KernelOp{}});
  CHECK(recorder_delay({nodes, {{0, 1}, {0, 2}}}, {}).count() == 0);
  CHECK(recorder_delay({nodes, {{0, 1}}}, {}).count() == 0);
}

}  // namespace recorder_delay_test
