#include <reprise/detail/passes/attribution.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/link.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

namespace {

Node kernel_with(const std::vector<Address>& words) {
  const auto params = std::as_bytes(std::span(words));
  return {KernelOp{}, {params.begin(), params.end()}};
}

/// One kernel with these parameter words, and an input, an output and a temporary of 64 bytes.
Trace trace_of(const std::vector<Address>& words, Address input = 0x1000, Address output = 0x2000,
               Address temporary = 0x3000) {
  Trace trace;
  trace.graph.nodes = {kernel_with(words)};
  trace.add_region({Source::input, 0, {input, 64}});
  trace.add_region({Source::output, 0, {output, 64}});
  trace.add_region({Source::arena, 0, {temporary, 64}});
  return trace;
}

std::optional<BufferOffset> no_buffers(Word /*word*/, Address /*value*/, Effect /*effect*/) {
  return std::nullopt;
}

}  // namespace

TEST_CASE("a word is a pointer only if it moves with a region", "[passes]") {
  // Into the input; garbage that looks like the input; past the output's end; garbage that changes;
  // before the temporary. The output and the temporary move by one distance.
  const Trace a = trace_of({0x1008, 0x1000, 0x2040, 0x7777, 0x2ffc});
  const Trace b = trace_of({0x9008, 0x1000, 0x6040, 0x1234, 0x6ffc}, 0x9000, 0x6000, 0x7000);
  REQUIRE(same_work(a, b));
  const Plan plan = lower(link(a, find_links(a, b), no_buffers));
  CHECK(plan.relocations == std::vector<Relocation>{{0, 0, Source::input, 0, 8},
                                                    {0, 16, Source::output, 0, 64},
                                                    {0, 32, Source::arena, 0, -4}});
  CHECK(plan.graph == trace_of({0, 0x1000, 0, 0x7777, 0}).graph);
  CHECK(plan.arena_bytes == 64);
}

TEST_CASE("half of a pointer is none, but a tagged one is", "[passes]") {
  const auto trace_at = [](Address input) {
    const Address under_a_scalar = Address{5} << 32 | (input & 0xffffffff);
    return trace_of({under_a_scalar, Address{5} << 48 | input}, input);
  };
  CHECK(find_links(trace_at(0x7f00'1000'0000), trace_at(0x7f00'2000'0000)) ==
        std::vector<Link>{{{0, 8}, 0}});
}

TEST_CASE("links serve another shape only if they explain all of its pointers", "[passes]") {
  const std::vector<Link> links{{{0, 0}, 0}};
  CHECK(links_hold(trace_of({0x1020, 5}), links));
  CHECK_FALSE(links_hold(trace_of({0x2000, 5}), links));
  CHECK_FALSE(links_hold(trace_of({0x1020, 0x3000}), links));
}

TEST_CASE("scratch that no node points to takes no room", "[passes]") {
  Trace trace = trace_of({0x5010});
  trace.scratch = merged({{0x8000, 16}, {0x5008, 16}, {0x5010, 16}});
  const Plan plan = lower(link(trace, {}, no_buffers));
  CHECK(plan.relocations == std::vector<Relocation>{{0, 0, Source::arena, 0, 16}});
  CHECK(plan.arena_bytes == 32);  // 8 bytes in, to keep its alignment
}

TEST_CASE("a schedule says what each node does to each allocation", "[passes]") {
  Trace trace = trace_of({0x3000, 0x9004, 0x9008});
  trace.graph.nodes.push_back({CopyOp{8}, two_words(0x2000, 0x3008)});
  trace.graph.nodes.push_back({FillOp{4, 1}, two_words(0x2010, 0x1000)});  // a value, no address
  const auto one_buffer = [](Word /*word*/, Address value, Effect /*effect*/) {
    return std::optional(BufferOffset{7, static_cast<std::int64_t>(value - 0x9000)});
  };
  const Schedule schedule = link(trace, links_by_address(trace), one_buffer);
  REQUIRE(schedule.allocations.size() == 4);
  CHECK(schedule.allocations[3] == Allocation{Source::buffer, 7});
  CHECK(schedule.uses == std::vector<Use>{{{0, 0}, 2, 0, Effect::unknown},
                                          {{0, 8}, 3, 4, Effect::unknown},
                                          {{0, 16}, 3, 8, Effect::unknown},
                                          {{1, 0}, 1, 0, Effect::write},
                                          {{1, 8}, 2, 8, Effect::read},
                                          {{2, 0}, 1, 16, Effect::write}});
  CHECK(schedule.graph.nodes[2].params == two_words(0, 0x1000));
}

TEST_CASE("regions move together if a kernel may run from one to the next", "[passes]") {
  const auto groups_for = [](const std::vector<Address>& words) {
    std::vector<std::pair<std::vector<std::size_t>, bool>> groups;
    for (const RegionGroup& group : group_regions(trace_of(words, 0x1040, 0x1000)))
      groups.emplace_back(group.regions, group.open);
    return groups;
  };
  using Groups = decltype(groups_for({}));
  CHECK(groups_for({0x1000}) == Groups{{{1}, false}, {{0}, false}, {{2}, false}});
  CHECK(groups_for({0x1000, 0x1040}) == Groups{{{1, 0}, false}, {{2}, false}});
  CHECK(groups_for({0x3000, 0x3040}) == Groups{{{1}, false}, {{0}, false}, {{2}, true}});
}
