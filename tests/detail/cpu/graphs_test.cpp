// The cpu back end follows a graph's edges and nothing else, so that tests there can see one
// missing.

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/ops.hpp>

#include <optional>
#include <vector>

#include "support/executables.hpp"

using namespace rp::test;

namespace {

using Cpu = rp::detail::CpuBackend;
using HostFloats = Floats<rp::cpu>;

/// How many of 40 launches of the plan, less one of its edges if given, do not give `expected`.
int wrong_results(const rp::Executable<rp::cpu>& executable, const Values& expected,
                  std::optional<rp::detail::Edge> removed = std::nullopt) {
  namespace detail = rp::detail;
  const auto& engine = *detail::Inside::of(executable).engine;
  detail::Plan plan = engine.plan(0);
  if (removed) REQUIRE(std::erase(plan.graph.edges, *removed) == 1);

  detail::Backups<Cpu> backups(0, 0);

  const auto x = floats<rp::cpu>({1, 2});
  const std::vector<detail::Bytes> inputs{rp::AnyTensor<rp::cpu>(x).to_bytes()};
  int wrong = 0;
  for (int launch = 0; launch < 40; ++launch) {
    const auto y = floats<rp::cpu>({0, 0});
    rp::synchronize<rp::cpu>();
    const std::vector arguments{detail::Inside::of(x), detail::Inside::of(y)};
    detail::Replay<Cpu>{plan, engine.bindings(), arguments, inputs}.run(executable.signature(),
                                                                        backups.stream());
    wrong += values(y) != expected;
  }
  return wrong;
}

std::vector<rp::detail::Edge> edges_of(const rp::Executable<rp::cpu>& executable) {
  return rp::detail::Inside::of(executable).engine->plan(0).graph.edges;
}

rp::Executable<rp::cpu> forking() {
  const rp::Stream<rp::cpu> side;
  return rp::compile<rp::cpu>(
      [&](const HostFloats& x) {
        const auto shared = x + 1;
        HostFloats right;
        {
          const rp::StreamGuard guard(side);
          right = shared.as_const() * 10;
        }
        const auto left = shared.as_const() * 2;
        return left + right;
      },
      rp::InputInfo<float>{"x", {2}});
}

}  // namespace

TEST_CASE("a fork gives a wrong result without any one of its edges", "[cpu]") {
  const auto fork = forking();
  REQUIRE(edges_of(fork) == std::vector<rp::detail::Edge>{{0, 1}, {0, 2}, {1, 3}, {2, 3}});
  CHECK(wrong_results(fork, {24, 36}) == 0);
  for (const rp::detail::Edge& edge : edges_of(fork))
    CHECK(wrong_results(fork, {24, 36}, edge) > 0);
}

TEST_CASE("reuse in the arena gives a wrong result without the edge that orders it", "[cpu]") {
  const auto compile = [](bool reuse) {
    return rp::compile<rp::cpu>(
        [&](const HostFloats& x) {
          auto out = rp::empty<float, rp::cpu>({2});
          auto first = x + 10;
          rp::copy(out.slice(0, 1), first.slice(0, 1));
          if (reuse) first = {};
          rp::copy(out.slice(1, 2), (x + 20).slice(1, 2));  // needs nothing of the nodes before
          return out;
        },
        rp::InputInfo<float>{"x", {2}});
  };
  const rp::detail::Edge between_halves{1, 2};
  CHECK(wrong_results(compile(false), {11, 22}, between_halves) == 0);
  CHECK(wrong_results(compile(true), {11, 22}) == 0);
  CHECK(wrong_results(compile(true), {11, 22}, between_halves) > 0);
}

TEST_CASE("an executable keeps its branches inside another", "[cpu]") {
  const auto inner = forking();
  const auto outer =
      rp::compile<rp::cpu>([&](const HostFloats& x) { return rp::as<float>(inner(x + 0)) + 0; },
                           rp::InputInfo<float>{"x", {2}});
  CHECK(edges_of(outer) ==
        std::vector<rp::detail::Edge>{{0, 1}, {1, 2}, {1, 3}, {2, 4}, {3, 4}, {4, 5}});
  CHECK(wrong_results(outer, {24, 36}) == 0);
}
