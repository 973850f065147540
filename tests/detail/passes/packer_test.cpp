#include <reprise/detail/passes/packer.hpp>

#include <cstdint>
#include <utility>

#include "support/catch.hpp"

using namespace reprise::detail;

TEST_CASE("every shape's plan unpacks as it was packed", "[passes]") {
  const auto plan_for = [](std::uint32_t n) {
    Plan plan{
        {}, {{0, 0, Source::arena, 0, -std::int64_t{n}}}, {{n, 3}}, std::uint64_t{n} << 33, n % 2};
    plan.graph.nodes.push_back({KernelOp{n % 7 == 0 ? 1U : 0U, {n / 32, 1, 1}}, Bytes(11)});
    write_at(plan.graph.nodes[0].params, 8, static_cast<std::uint16_t>(n * n));
    if (n > 150) plan.graph.nodes.push_back({CopyOp{n}, two_words(0, 0)});
    return plan;
  };
  Packer packer;
  for (std::uint32_t n = 0; n < 200; ++n) packer.add(plan_for(n));
  Function function;
  const auto ends = std::move(packer).finish(function);
  REQUIRE(ends.size() == 4);
  CHECK(ends[1].first == 1);
  CHECK(ends[1].last == 150);
  CHECK(function.arena_bytes == std::uint64_t{199} << 33);
  int right = 0;
  for (std::uint32_t n = 0; n < 200; ++n) right += unpack(function, n) == plan_for(n) ? 1 : 0;
  CHECK(right == 200);

  for (std::uint32_t n = 0; n < 200; ++n) {
    Plan outline = plan_for(n);
    outline.graph = {};
    outline.relocations.clear();
    REQUIRE(unpack_outline(function, n) == outline);
  }
}
