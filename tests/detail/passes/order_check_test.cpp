#include <reprise/detail/passes/anchor.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/order_check.hpp>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

namespace {

/// A chain of empty nodes, and one temporary.
Schedule chain_schedule(std::uint32_t length) {
  Schedule schedule;
  schedule.add({});
  for (std::uint32_t n = 0; n < length; ++n) {
    schedule.graph.nodes.emplace_back();
    schedule.origins.push_back(n);
    if (n != 0) schedule.graph.edges.push_back({n - 1, n});
  }
  return schedule;
}

Schedule without_edge_from(Schedule schedule, std::uint32_t node) {
  std::erase_if(schedule.graph.edges, [&](const Edge& edge) { return edge.from == node; });
  return schedule;
}

}  // namespace

TEST_CASE("a pass may drop the order of two readers, but not of a writer", "[passes]") {
  const std::uint32_t last = GENERATE(5U, 63U, 64U, 199U);
  const Effect first = GENERATE(Effect::read, Effect::write, Effect::unknown);
  const Effect second = GENERATE(Effect::read, Effect::write, Effect::unknown);
  Schedule before = chain_schedule(200);
  before.uses = {{{1, 0}, 0, 0, first}, {{last, 0}, 0, 0, second}};

  CHECK_FALSE(find_unordered(before, before));
  CHECK_FALSE(find_unordered(before, without_edge_from(before, 0)));
  const bool readers = first == Effect::read && second == Effect::read;
  CHECK(find_unordered(before, without_edge_from(before, 3)) ==
        (readers ? std::nullopt : std::optional(Conflict{1, last, 0})));
}

TEST_CASE("writers that were parallel may stay so, but a new node needs an order", "[passes]") {
  Schedule before = without_edge_from(chain_schedule(2), 0);
  before.uses = {{{0, 0}, 0, 0, Effect::write}, {{1, 0}, 0, 0, Effect::write}};
  CHECK_FALSE(find_unordered(before, before));

  Schedule after = before;
  after.uses.push_back({{put_last(after, {}), 0}, 0, 0, Effect::read});
  CHECK_FALSE(find_unordered(before, after));
  CHECK(find_unordered(before, without_edge_from(after, 1)) == Conflict{1, 2, 0});
}

TEST_CASE("a pass that swaps two writers is stopped", "[passes]") {
  Schedule before = chain_schedule(2);
  before.uses = {{{0, 0}, 0, 0, Effect::write}, {{1, 0}, 0, 0, Effect::write}};
  const auto swap = [](Schedule schedule) {
    std::swap(schedule.origins[0], schedule.origins[1]);
    return schedule;
  };
  CHECK_THROWS_MATCHES(run_pass("swap", swap, before), reprise::Error,
                       MessageMatches(ContainsSubstring("'swap' left nodes 1 and 0 unordered")));
}

TEST_CASE("an anchored argument is copied to and from its home, around all other work",
          "[passes]") {
  Schedule before = without_edge_from(chain_schedule(2), 0);
  before.allocations = {{Source::input, 0, 64}, {Source::output, 0, 32}, {Source::arena, 0, 16}};
  before.uses = {{{0, 0}, 0, 8}, {{0, 8}, 2, 0}, {{1, 0}, 1, 0}};
  const Plan plan = lower(before, std::vector<Anchor>{{0, {4, 100}}, {1, {4, 200}}, {2, {5, 0}}});

  CHECK(plan.graph.edges == std::vector<Edge>{{0, 1}, {0, 2}, {1, 3}, {2, 3}});
  CHECK(plan.graph.nodes.front() == Node{CopyOp{64}, two_words(0, 0)});
  CHECK(plan.graph.nodes.back() == Node{CopyOp{32}, two_words(0, 0)});
  CHECK(plan.relocations == std::vector<Relocation>{{0, 0, Source::buffer, 4, 100},
                                                    {0, 8, Source::input, 0, 0},
                                                    {1, 0, Source::buffer, 4, 108},
                                                    {1, 8, Source::buffer, 5, 0},
                                                    {2, 0, Source::buffer, 4, 200},
                                                    {3, 0, Source::output, 0, 0},
                                                    {3, 8, Source::buffer, 4, 200}});
  CHECK(plan.arena_bytes == 0);
}
