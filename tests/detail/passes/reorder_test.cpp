#include <reprise/detail/passes/chains.hpp>
#include <reprise/detail/passes/dependencies.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/ordered_arena.hpp>
#include <reprise/detail/passes/reorder.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace reorder_test {
namespace {

using namespace reprise::detail;
using namespace std::chrono_literals;
using Times = std::vector<ChainScheduler::Time>;

Graph line_of(std::size_t nodes) {
  Graph graph{std::vector<Node>(nodes), {}};
  for (std::uint32_t n = 1; n < nodes; ++n) graph.edges.push_back({n - 1, n});
  return graph;
}

std::vector<Edge> dependencies_in_line(const std::vector<Footprint>& footprints) {
  return true_dependencies(line_of(footprints.size()), footprints);
}

/// A schedule with forks, whose nodes use random temporaries. A few are unbounded.
struct RandomSchedule {
  explicit RandomSchedule(unsigned seed) : random(seed) {
    const std::uint32_t nodes = 1 + below(150);
    for (std::uint32_t i = 0; i < nodes; ++i) schedule.add({Source::arena, 0, 1 + below(5000)});
    for (std::uint32_t n = 0; n < nodes; ++n) {
      schedule.graph.nodes.emplace_back();
      schedule.origins.push_back(n);
      if (n != 0) schedule.graph.edges.push_back({below(8) == 0 ? below(n) : n - 1, n});
      const std::uint32_t read = n - below(std::min(n + 1, 12U));
      const std::uint32_t written = n - below(std::min(n + 1, 3U));
      schedule.uses.push_back({{n, 0}, written, 0, Effect::unknown});
      schedule.uses.push_back({{n, 8}, read, 0, Effect::read});
      footprints.push_back({{read}, {written}, below(20) == 0, below(20) == 0, below(40) == 0});
      times.emplace_back(below(4) * below(5000));
    }
    std::ranges::sort(schedule.graph.edges);
  }

  std::uint32_t below(std::uint32_t bound) { return static_cast<std::uint32_t>(random() % bound); }

  [[nodiscard]] bool conflict(std::uint32_t first, std::uint32_t second) const {
    const auto disturbs = [](const Footprint& a, const Footprint& b) {
      return a.unbounded || (a.writes_buffer && b.reads_input) || a.written == b.read ||
             a.written == b.written;
    };
    return disturbs(footprints[first], footprints[second]) ||
           disturbs(footprints[second], footprints[first]);
  }

  std::mt19937 random;
  Schedule schedule;
  std::vector<Footprint> footprints;
  Times times;
};

}  // namespace

TEST_CASE("only conflicts keep their order, with no edge that others imply", "[passes]") {
  const Footprint writer{{}, {0}};
  const Footprint reader{{0}};
  const Footprint other{{}, {1}};
  CHECK(dependencies_in_line({writer, reader, other, reader, writer}) ==
        std::vector<Edge>{{0, 1}, {0, 3}, {1, 4}, {3, 4}});
  CHECK(dependencies_in_line({writer, other, {.unbounded = true}, reader, other}) ==
        std::vector<Edge>{{0, 2}, {1, 2}, {2, 3}, {2, 4}});
  const Footprint of_input{.reads_input = true};
  const Footprint of_state{.writes_buffer = true};
  CHECK(dependencies_in_line({of_input, of_input, of_state, of_state}) ==
        std::vector<Edge>{{0, 2}, {0, 3}, {1, 2}, {1, 3}});
}

TEST_CASE("a read of an input and a write to state get an order if they had none", "[passes]") {
  const Graph apart{std::vector<Node>(2), {}};
  const std::vector<Footprint> footprints{{.reads_input = true}, {.writes_buffer = true}};
  CHECK(true_dependencies(apart, footprints) == std::vector<Edge>{{0, 1}});
}

TEST_CASE("writers that were captured on two branches get no order", "[passes]") {
  const Graph fork{std::vector<Node>(3), {{0, 1}, {0, 2}}};
  std::vector<Footprint> footprints(3, Footprint{{}, {0}});
  CHECK(true_dependencies(fork, footprints) == fork.edges);

  footprints[0].unbounded = true;
  CHECK_FALSE(may_need_overlap(fork, footprints));
  footprints[2].unbounded = true;
  CHECK(may_need_overlap(fork, footprints));
}

TEST_CASE("the critical path has the most nodes of any", "[passes]") {
  CHECK(critical_path({}) == 0);
  CHECK(critical_path({std::vector<Node>(3), {}}) == 1);
  CHECK(critical_path({std::vector<Node>(5), {{0, 1}, {0, 3}, {1, 2}, {2, 3}}}) == 4);
}

TEST_CASE("a branch gets a chain of its own only if that outweighs the waits", "[passes]") {
  const std::vector<Edge> diamond{{0, 1}, {0, 2}, {1, 3}, {2, 3}};
  const auto on_two_chains = [&](const Times& times) {
    return ChainScheduler(times, diamond).schedule(2, Pick::longest_path);
  };
  CHECK(on_two_chains({1us, 10us, 10us, 1us}).edges == diamond);
  CHECK(on_two_chains({1us, 1us, 1us, 1us}).edges == line_of(4).edges);
  // The longer branch goes first.
  CHECK(on_two_chains({1us, 1us, 9us, 1us}).numbers == std::vector<std::uint32_t>{0, 2, 1, 3});
}

TEST_CASE("one wait for another chain covers its earlier nodes", "[passes]") {
  // The short nodes 0 and 1 each prepare something for a later part of the line 2, 3, 4.
  const std::vector<Edge> needs{{0, 3}, {1, 4}, {2, 3}, {3, 4}};
  const Times times{1us, 1us, 20us, 20us, 30us};
  const NodeOrder order = ChainScheduler(times, needs).schedule(2, Pick::longest_path);
  CHECK(order.keeps(needs));
  CHECK(order.edges.size() == 4);  // three within the chains, and one wait
}

TEST_CASE("every order keeps each conflict, and shares no memory that may be in use", "[passes]") {
  for (unsigned seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    RandomSchedule random(seed);
    const std::vector<Allocation> temporaries = number_temporaries(random.schedule);
    const Schedule& before = random.schedule;
    const auto count = static_cast<std::uint32_t>(before.graph.nodes.size());
    const std::vector<NodeSet> captured = ancestors_of(count, before.graph.edges);
    const std::vector<Edge> dependencies = true_dependencies(before.graph, random.footprints);
    const TemporaryUsers users = users_of(temporaries, before, random.footprints);

    const std::size_t chains = seed % 5;
    const Pick pick = seed % 2 == 0 ? Pick::longest_path : Pick::captured_first;
    const NodeOrder order = chains == 0
                                ? widest_order(count, dependencies)
                                : ChainScheduler(random.times, dependencies).schedule(chains, pick);
    REQUIRE(std::ranges::all_of(order.edges, [](const Edge& e) { return e.from < e.to; }));
    REQUIRE(std::ranges::adjacent_find(order.edges) == order.edges.end());
    REQUIRE(order.keeps(dependencies));
    const Schedule after = reordered(before, order);
    REQUIRE_FALSE(find_unordered(before, after));
    if (chains != 0) REQUIRE(critical_path(after.graph) * chains >= count);

    const std::vector<NodeSet> ancestors = ancestors_of(count, order.edges);
    const auto precedes = [&](std::uint32_t first, std::uint32_t second) {
      return ancestors[order.numbers[second]].contains(order.numbers[first]);
    };
    int lost = 0;
    for (std::uint32_t second = 0; second < count; ++second) {
      for (std::uint32_t first = 0; first < second; ++first) {
        if (captured[second].contains(first) && random.conflict(first, second))
          lost += precedes(first, second) ? 0 : 1;
      }
    }
    REQUIRE(lost == 0);

    const Arena arena = pack_in_order(temporaries, users, order);
    const auto range = [&](std::size_t i) { return Range{arena.offsets[i], temporaries[i].bytes}; };
    const auto ends_before = [&](std::size_t i, std::size_t j) {
      return std::ranges::all_of(users[i], [&](std::uint32_t a) {
        return std::ranges::all_of(users[j], [&](std::uint32_t b) { return precedes(a, b); });
      });
    };
    int clashes = 0;
    for (std::size_t j = 0; j < temporaries.size(); ++j) {
      for (std::size_t i = 0; i < j; ++i)
        clashes += range(i).overlaps(range(j)) && !ends_before(i, j) && !ends_before(j, i) ? 1 : 0;
    }
    REQUIRE(clashes == 0);
  }
}

TEST_CASE("an unbounded node uses the temporaries that were alive when it was captured",
          "[passes]") {
  // Node n makes temporary n. Only the first is freed, just before the third is made.
  Schedule schedule{.graph = line_of(4)};
  for (std::uint32_t n = 0; n < 4; ++n) {
    schedule.add({Source::arena, 0, 256, {n + 1, n == 0 ? 3 : Lifetime::forever}});
    schedule.uses.push_back({{n, 0}, n});
  }
  std::vector<Footprint> footprints(4);
  footprints[2].unbounded = true;
  const std::vector<Allocation> temporaries = number_temporaries(schedule);
  const TemporaryUsers users = users_of(temporaries, schedule, footprints);
  CHECK(users == TemporaryUsers{{0}, {1, 2}, {2, 2}, {3}});
  CHECK(pack_in_order(temporaries, users, widest_order(4, schedule.graph.edges)).bytes == 512);
}

}  // namespace reorder_test
