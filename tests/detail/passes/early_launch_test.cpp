#include <reprise/detail/passes/dependencies.hpp>
#include <reprise/detail/passes/early_launch.hpp>
#include <reprise/detail/passes/recipe.hpp>
#include <reprise/detail/passes/transfer_kernels.hpp>

#include <array>
#include <cstdint>
#include <vector>

#include "support/catch.hpp"

namespace early_launch_test {
namespace {

using namespace reprise::detail;

/// Its elements stand for kernels: two originals, of which only the first can be patched.
constexpr std::array<char, 3> handles{};
constexpr KernelHandle patchable = handles.data();
constexpr KernelHandle unpatchable = &handles[1];
constexpr KernelHandle copy = &handles[2];

Node kernel_node(std::uint32_t number) { return {KernelOp{number}}; }

/// For each edge, whether it is programmatic once the graph launches early.
std::vector<bool> early_edges_of(Graph graph) {
  const PatchedKernels patched{{{patchable, Trigger::at_end}, copy},
                               {{unpatchable, Trigger::at_end}, nullptr}};
  std::vector<KernelHandle> kernels{patchable, unpatchable};
  launch_early(graph, {.early_launch = true}, patched, kernels);
  std::vector<bool> early;
  for (const Edge& edge : graph.edges) {
    early.push_back(edge.type == programmatic);
    if (early.back()) REQUIRE(kernels[kernel_op(graph.nodes[edge.to])->kernel] == copy);
  }
  return early;
}

}  // namespace

TEST_CASE("an edge is programmatic only between kernels, and into one that waits", "[passes]") {
  const auto is_early = [](const Node& from, const Node& to) {
    return static_cast<bool>(early_edges_of({{from, to}, {{0, 1}}}).front());
  };
  const Node cooperative{KernelOp{.attributes = {{"cooperative", {1}}}}};
  CHECK(is_early(kernel_node(0), kernel_node(0)));
  CHECK(is_early(kernel_node(1), kernel_node(0)));
  CHECK_FALSE(is_early(kernel_node(0), kernel_node(1)));
  CHECK_FALSE(is_early(Node{FillOp{}}, kernel_node(0)));
  CHECK_FALSE(is_early(kernel_node(0), Node{CopyOp{}}));
  CHECK_FALSE(is_early(kernel_node(0), cooperative));
  CHECK_FALSE(is_early(cooperative, kernel_node(0)));
}

TEST_CASE("of a fork and a join, only the longer branch launches early", "[passes]") {
  const Graph graph{std::vector(5, kernel_node(0)), {{0, 1}, {0, 2}, {1, 4}, {2, 3}, {3, 4}}};
  CHECK(early_edges_of(graph) == std::vector{false, true, false, true, true});
}

TEST_CASE("a captured programmatic edge becomes a full one for early launch", "[passes]") {
  const Edge early{0, 1, programmatic, 0, programmatic};
  const Schedule captured{{{kernel_node(0), kernel_node(1)}, {early}}, {0, 1}};
  const std::vector<Footprint> footprints(2);
  PlanMaker maker(captured, {}, footprints, {});
  CHECK(maker.make({}).graph.edges == std::vector{early});
  const Recipe recipe = Recipe{}.launching_early(captured.graph, Trigger::after_wait, false);
  CHECK(maker.make(recipe).graph.edges == std::vector{Edge{0, 1}});
}

TEST_CASE("nodes that poll keep their order, and any overlap that they had", "[passes]") {
  const std::vector<Footprint> footprints{{.polls = true}, {}, {.polls = true}};
  const Graph line{std::vector<Node>(3), {{0, 1}, {1, 2}}};
  CHECK(true_dependencies(line, footprints) == std::vector{Edge{0, 2}});
  CHECK_FALSE(may_need_overlap(line, footprints));
  CHECK(may_need_overlap({line.nodes, {{0, 1}, {0, 2}}}, footprints));
  const Edge on_launch{0, 1, 2, 0, programmatic};
  CHECK(may_need_overlap({line.nodes, {on_launch, {1, 2}}}, footprints));
}

TEST_CASE("only small transfers of one row between plain memory become kernels", "[passes]") {
  Schedule schedule{.graph = {},
                    .allocations = {{Source::arena}, {Source::input}, {Source::buffer}}};
  const auto add = [&](const Node& node, const std::vector<std::uint32_t>& allocations) {
    Word word{static_cast<std::uint32_t>(schedule.graph.nodes.size())};
    for (const std::uint32_t each : allocations) {
      schedule.uses.push_back({word, each});
      word.offset += 8;
    }
    schedule.graph.nodes.push_back(node);
  };
  add({FillOp{2, 3000}, two_words(0, 0x1234)}, {0});
  add({CopyOp{100}, two_words(0, 0)}, {0, 1});
  add({FillOp{4, 1}, two_words(0, 0)}, {0, 1});  // of a scalar argument
  add({FillOp{4, 8, 2, 64}, two_words(0, 0)}, {0});
  add({CopyOp{2 << 20}, two_words(0, 0)}, {0, 1});
  add({CopyOp{100}, two_words(0, 0x1000)}, {0});  // from pinned memory
  add({CopyOp{100}, two_words(0, 0)}, {2, 0});
  const auto small = small_transfers(
      schedule, [](const Allocation& each) { return each.source != Source::buffer; });
  REQUIRE(small == std::vector<std::uint32_t>{0, 1});

  const Node fill = with_transfer_kernels(schedule, small, {7, 8}).graph.nodes.front();
  CHECK(*kernel_op(fill) == KernelOp{8, {2, 1, 1}, {256, 1, 1}});
  CHECK(read_at(fill.params, 8) == 0x1234'1234);
  CHECK(read_at(fill.params, 16) == 6000);
}

}  // namespace early_launch_test
