#include <reprise/detail/program/graph_order.hpp>

#include <cstdint>

#include "support/catch.hpp"

using namespace reprise::detail;

TEST_CASE("nodes are put in an order in which they can run", "[program]") {
  const auto copy = [](std::uint64_t width) { return Node{CopyOp{width}}; };
  Graph graph{{copy(0), copy(1), copy(2), copy(3)}, {{3, 0, 1, 0, 1}, {0, 2}}};
  put_in_order(graph);
  CHECK(graph == Graph{{copy(1), copy(3), copy(0), copy(2)}, {{1, 2, 1, 0, 1}, {2, 3}}});
}
