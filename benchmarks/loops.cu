// Times the saved solver of examples/solver against the same kernels in a loop on the host, and in
// a while node that is written by hand. Usage: reprise_loops FOLDER, which solver_save has filled.

#include <reprise/reprise.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <vector>

#include "../examples/solver/cases.hpp"
#include "../examples/solver/solver.cuh"

namespace solver {
namespace {

constexpr std::int64_t side = 64;
constexpr double tolerance = 1e-9;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

cudaStream_t stream() { return rp::current_stream().native_handle(); }

/// By hand, the loop needs no kernel of its own to decide.
__global__ void turn_and_decide(Work w, cudaGraphConditionalHandle condition) {
  choose_direction(w);
  if (is_leader()) cudaGraphSetConditional(condition, *w.more ? 1 : 0);
}

cudaGraph_t captured(const std::function<void()>& work, cudaGraph_t graph = nullptr) {
  if (graph == nullptr) check(cudaGraphCreate(&graph, 0));
  check(cudaStreamBeginCaptureToGraph(stream(), graph, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  work();
  check(cudaStreamEndCapture(stream(), &graph));
  return graph;
}

cudaGraphExec_t instance_of(cudaGraph_t graph) {
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph));
  return instance;
}

/// Adds the loop after the last node of `graph`, which is a chain.
cudaGraph_t with_while_node(cudaGraph_t graph, const Iteration& iteration) {
  std::array<cudaGraphNode_t, 2> chain{};
  std::size_t edges = 1;
  check(cudaGraphGetEdges(graph, chain.data(), &chain[1], nullptr, &edges));
  cudaGraphNodeParams params{};
  params.type = cudaGraphNodeTypeConditional;
  params.conditional.type = cudaGraphCondTypeWhile;
  params.conditional.size = 1;
  check(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  cudaGraphNode_t loop = nullptr;
  check(cudaGraphAddNode(&loop, graph, &chain[1], nullptr, 1, &params));
  const auto step = [&, work = iteration.work(), grid = iteration.grid()] {
    rp::launch(multiply, grid, work);
    rp::launch(advance, grid, work);
    rp::launch(turn_and_decide, grid, work, params.conditional.handle);
  };
  captured(step, params.conditional.phGraph_out[0]);
  return graph;
}

/// The median microseconds of each way, which take turns.
std::vector<double> medians(const std::vector<std::function<void()>>& ways) {
  constexpr std::size_t rounds = 201;
  std::vector<std::vector<double>> times(ways.size());
  for (std::size_t turn = 0; turn < rounds * ways.size(); ++turn) {
    const auto start = std::chrono::steady_clock::now();
    ways[turn % ways.size()]();
    rp::current_stream().synchronize();
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    times[turn % ways.size()].push_back(took.count());
  }
  std::vector<double> middle;
  for (std::vector<double>& each : times) {
    std::ranges::sort(each);
    middle.push_back(each[rounds / 2]);
  }
  return middle;
}

void measure(const std::filesystem::path& folder) {
  const rp::StreamGuard on(rp::Stream<>{});
  const auto loaded = rp::Executable<>::load(folder / "solver.json");
  const Doubles b = Doubles::from_host(charges(side), {side, side});
  const Doubles goal = rp::full<double>({}, tolerance);
  const Iteration iteration(side);
  const Work work = iteration.work();
  const rp::PinnedBuffer<bool> more(1);
  bool* const flag = more.data();
  const auto start = [&, in = b.data(), limit = goal.data()] {
    rp::launch(start_at_zero, iteration.grid(), work, in);
    rp::launch(set_goal, iteration.grid(), work, limit);
  };
  const auto step_and_read = [&] {
    for (const auto kernel : {multiply, advance, turn}) rp::launch(kernel, iteration.grid(), work);
    check(cudaMemcpyAsync(flag, work.more, 1, cudaMemcpyDeviceToHost, stream()));
  };
  cudaGraphExec_t first = instance_of(captured(start));
  cudaGraphExec_t step = instance_of(captured(step_and_read));
  cudaGraphExec_t whole = instance_of(with_while_node(captured(start), iteration));

  const auto on_host = [&] {
    check(cudaGraphLaunch(first, stream()));
    for (*flag = true; *flag; check(cudaStreamSynchronize(stream())))
      check(cudaGraphLaunch(step, stream()));
  };
  const std::vector<std::function<void()>> ways{on_host,
                                                [&] { check(cudaGraphLaunch(whole, stream())); },
                                                [&] { static_cast<void>(loaded(b, tolerance)); }};
  const auto [x, steps, unfinished] = rp::as<double, std::int32_t, bool>(loaded(b, tolerance));
  for (const auto& way : {ways[0], ways[1]}) {
    way();
    if (iteration.x.to_vector() != x.to_vector()) throw std::runtime_error("the solutions differ");
  }

  const std::vector<double> us = medians(ways);
  std::printf("%d steps: host loop %.0f us, while node %.0f us, reprise %.0f us\n",
              steps.to_vector()[0], us[0], us[1], us[2]);
  std::printf("host loop / reprise: %.2f (target: at least 1.5)\n", us[0] / us[2]);
  std::printf("reprise / while node: %.2f (target: at most 1.1)\n", us[2] / us[1]);
  if (us[0] < 1.5 * us[2] || us[2] > 1.1 * us[1]) throw std::runtime_error("a target is missed");
}

}  // namespace
}  // namespace solver

int main(int argc, char** argv) { return solver::main(argc, argv, solver::measure); }
