#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/graph_order.hpp>
#include <reprise/detail/program/series.hpp>
#include <reprise/detail/program/variants.hpp>

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "support/catch.hpp"

using namespace reprise::detail;

namespace {

Series packed(const std::vector<std::int64_t>& values) {
  SeriesBuilder builder;
  for (const std::int64_t value : values) builder.push(value);
  return std::move(builder).finish();
}

std::vector<std::int64_t> unpacked(const Series& series, std::size_t count) {
  std::vector<std::int64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = series[i];
  return values;
}

/// One kernel with these parameter words, and an input, an output and a temporary of 64 bytes.
Trace trace_of(const std::vector<Address>& words, Address input, Address output,
               Address temporary) {
  const auto params = std::as_bytes(std::span(words));
  return {{{{KernelOp{}, {params.begin(), params.end()}}}, {}},
          {{Source::input, 0, {input, 64}},
           {Source::output, 0, {output, 64}},
           {Source::scratch, 0, {temporary, 64}}}};
}

std::optional<BufferOffset> no_buffers(Word /*word*/, Address /*value*/) { return std::nullopt; }

}  // namespace

TEST_CASE("a staircase of any length is a few runs", "[program]") {
  std::vector<std::int64_t> grids;
  for (std::int64_t n = 100; n < 100'000; ++n) grids.push_back((n + 255) / 256);
  const Series series = packed(grids);
  CHECK(series.runs.size() == 2);
  CHECK((unpacked(series, grids.size()) == grids));
}

TEST_CASE("any values come back from a series exactly", "[program]") {
  std::mt19937_64 engine(GENERATE(range(0U, 50U)));
  const std::vector<std::int64_t> steps{0, 0, 1, 1, -7, INT64_MAX, INT64_MIN};
  std::vector<std::int64_t> values;
  std::uint64_t value = 0;
  while (values.size() < 300) {
    const auto step = static_cast<std::uint64_t>(steps[engine() % steps.size()]);
    const std::size_t period = 1 + engine() % 3;
    for (auto stairs = engine() % 5; stairs != 0; --stairs) {
      values.insert(values.end(), period, static_cast<std::int64_t>(value += step));
    }
  }
  CHECK(unpacked(packed(values), values.size()) == values);
}

TEST_CASE("a word is a pointer only if it moves with a region", "[program]") {
  // Into the input; garbage that looks like the input; past the output's end; garbage that changes;
  // before the temporary. The output and the temporary move by one distance.
  const Trace a = trace_of({0x1008, 0x1000, 0x2040, 0x7777, 0x2ffc}, 0x1000, 0x2000, 0x3000);
  const Trace b = trace_of({0x9008, 0x1000, 0x6040, 0x1234, 0x6ffc}, 0x9000, 0x6000, 0x7000);
  REQUIRE(same_work(a, b));
  const Plan plan = make_plan(a, find_links(a, b), no_buffers);
  CHECK(plan.relocations == std::vector<Relocation>{{0, 0, Source::input, 0, 8},
                                                    {0, 16, Source::output, 0, 64},
                                                    {0, 32, Source::scratch, 0, -4}});
  CHECK(plan.graph == trace_of({0, 0x1000, 0, 0x7777, 0}, 0, 0, 0).graph);
  CHECK(plan.scratch_bytes == 64);
}

TEST_CASE("links serve another shape only if they explain all of its pointers", "[program]") {
  const std::vector<Link> links{{{0, 0}, 0}};
  CHECK(links_hold(trace_of({0x1020, 5}, 0x1000, 0x2000, 0x3000), links));
  CHECK_FALSE(links_hold(trace_of({0x2000, 5}, 0x1000, 0x2000, 0x3000), links));
  CHECK_FALSE(links_hold(trace_of({0x1020, 0x3000}, 0x1000, 0x2000, 0x3000), links));
}

TEST_CASE("scratch that no node points to takes no room", "[program]") {
  Trace trace = trace_of({0x5010}, 0x1000, 0x2000, 0x3000);
  trace.work_areas = merged({{0x8000, 16}, {0x5008, 16}, {0x5010, 16}});
  const Plan plan = make_plan(trace, {}, no_buffers);
  CHECK(plan.relocations == std::vector<Relocation>{{0, 0, Source::scratch, 0, 16}});
  CHECK(plan.scratch_bytes == 32);  // 8 bytes in, to keep its alignment
}

TEST_CASE("temporaries share room only when one ends before the other on its stream", "[program]") {
  const auto bytes_for = [](Lifetime first, Lifetime second) {
    return lay_out_arena(std::vector<Tenant>{{256, first}, {256, second}}).bytes;
  };
  CHECK(bytes_for({1, 2, 7, 7}, {2, 9, 7, 7}) == 256);
  CHECK(bytes_for({1, 3, 7, 7}, {2, 9, 7, 7}) == 512);
  CHECK(bytes_for({1, 2, 7, 7}, {2, 9, 8, 8}) == 512);
  CHECK(bytes_for({1, 2, 7, 0}, {2, 9, 7, 7}) == 512);
}

TEST_CASE("tenants that live together never overlap", "[program]") {
  std::mt19937_64 engine(GENERATE(range(0U, 20U)));
  std::vector<Tenant> tenants;
  for (std::uint64_t born = 1; born <= 60; ++born) {
    tenants.push_back({engine() % 3000, {born, born + 1 + engine() % 8, 1, 1}});
  }
  const Arena arena = lay_out_arena(tenants);
  int faults = 0;
  for (std::size_t i = 0; i < tenants.size(); ++i) {
    const Range place{arena.offsets[i], tenants[i].bytes};
    faults += place.end() > arena.bytes || place.base % device_alignment != 0 ? 1 : 0;
    for (std::size_t j = i + 1; j < tenants.size() && j + 1 < tenants[i].lifetime.died; ++j) {
      faults += place.overlaps({arena.offsets[j], tenants[j].bytes}) ? 1 : 0;
    }
  }
  CHECK(faults == 0);
}

TEST_CASE("every shape's plan unpacks as it was packed", "[program]") {
  const auto plan_for = [](std::uint32_t n) {
    Plan plan{{},
              {{0, 0, Source::scratch, 0, -std::int64_t{n}}},
              {{n, 3}},
              std::uint64_t{n} << 33,
              n % 2};
    plan.graph.nodes.push_back({KernelOp{n % 7 == 0 ? 1U : 0U, {n / 32, 1, 1}}, Bytes(11)});
    write_at(plan.graph.nodes[0].params, 8, static_cast<std::uint16_t>(n * n));
    if (n > 150) plan.graph.nodes.push_back({CopyOp{n}, two_words(0, 0)});
    return plan;
  };
  Packer packer;
  for (std::uint32_t n = 0; n < 200; ++n) packer.add(plan_for(n));
  Program program;
  const auto ends = std::move(packer).finish(program);
  REQUIRE(ends.size() == 4);
  CHECK(ends[1].first == 1);
  CHECK(ends[1].last == 150);
  CHECK(program.scratch_bytes == std::uint64_t{199} << 33);
  int right = 0;
  for (std::uint32_t n = 0; n < 200; ++n) right += unpack(program, n) == plan_for(n) ? 1 : 0;
  CHECK(right == 200);
}

TEST_CASE("nodes are put in an order in which they can run", "[program]") {
  const auto copy = [](std::uint64_t width) { return Node{CopyOp{width}}; };
  Graph graph{{copy(0), copy(1), copy(2), copy(3)}, {{3, 0, 1, 0, 1}, {0, 2}}};
  put_in_order(graph);
  CHECK(graph == Graph{{copy(1), copy(3), copy(0), copy(2)}, {{1, 2, 1, 0, 1}, {2, 3}}});
}
