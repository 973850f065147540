#include <reprise/compile.hpp>
#include <reprise/detail/package/extract.hpp>
#include <reprise/ops.hpp>

#include <cstdint>
#include <vector>

#include "support/executables.hpp"

using namespace rp::test;

TEST_CASE("variables become buffers if they are changed, or are pointed at", "[pointers]") {
  reprise::test::require_high_addresses();
  namespace detail = rp::detail;
  // The cpu tag has no modules, so tensors stand in for their variables.
  const auto range_of = [](const auto& tensor) { return detail::Inside::of(tensor).range(); };
  const auto held_by_node = floats<rp::cpu>({1, 2});
  const auto pointed_at = floats<rp::cpu>({3, 4});
  const auto heap = floats<rp::cpu>({5, 6, 7});
  const auto changed = rp::Tensor<std::uint64_t, rp::cpu>::from_host(
      {detail::address_of(pointed_at.data() + 1), detail::address_of(heap.data())}, {2});
  const auto unused = floats<rp::cpu>({8});
  std::vector<detail::LiveVariable> variables{{0, "held_by_node", range_of(held_by_node)},
                                              {0, "pointed_at", range_of(pointed_at)},
                                              {1, "changed", range_of(changed), true, false, true},
                                              {1, "unused", range_of(unused)}};
  const auto second = held_by_node.slice(1, 2);
  const auto executable = rp::compile<rp::cpu>([&] { return second + 0; });
  const auto& engine = *detail::Inside::of(executable).engine;
  const auto extracted = [&] {
    return detail::extract(engine, {{}, variables}, engine.current_stream()).package.buffers;
  };

  SECTION("with their places and pointers") {
    const std::vector<detail::Buffer> buffers = extracted();
    REQUIRE(buffers.size() == 4);
    CHECK(buffers[0].variable == detail::VariablePlace{0, "held_by_node"});
    CHECK(buffers[1].variable == detail::VariablePlace{1, "changed"});
    CHECK(buffers[1].pointers == std::vector<detail::StoredPointer>{{0, 2, 4}, {8, 3, 0}});
    CHECK(buffers[2].variable == detail::VariablePlace{0, "pointed_at"});
    CHECK_FALSE(buffers[3].variable);
    CHECK(buffers[3].bytes() == 12);
  }
  SECTION("but not one that the driver fills in") {
    variables[3].holds_code_address = true;
    CHECK(extracted().size() == 4);
    variables[1].holds_code_address = true;
    CHECK_ERROR(extracted(), rp::CaptureError, "pointed_at: it is initialised with addresses");
  }
  SECTION("and no buffer may straddle one") {
    variables[0].range.bytes = 4;
    CHECK_ERROR(extracted(), rp::CaptureError, "only part of it is the module variable");
  }
}
