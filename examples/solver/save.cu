// Saves the solver, and beside it what its eager form gives.

#include <reprise/recorder.hpp>

#include <fstream>

#include "cases.hpp"
#include "solver.cuh"

namespace solver {
namespace {

void save(const std::filesystem::path& folder) {
  const rp::Dim side = rp::Dim{"n", 32, 64, 512}.step(32);
  const auto compiled = rp::compile(
      solve, {.output_names = {"x", "steps", "unfinished"}, .optimize = true},
      rp::InputInfo<double>{"b", {side, side}}, rp::ScalarInfo<double>{"tolerance"}.sample(1e-2));
  compiled.save(folder / "solver.json");
  std::cout << "Saved " << compiled << '\n';

  std::ofstream eager;
  eager.exceptions(std::ios::failbit | std::ios::badbit);
  eager.open(folder / "eager.bin", std::ios::binary);
  for (const std::int64_t n : sides) {
    for (const double tolerance : tolerances) {
      const auto [x, steps, unfinished] =
          solve(Doubles::from_host(charges(n), {n, n}), rp::full<double>({}, tolerance));
      eager << record_of(x.to_vector(), steps.to_vector()[0]);
    }
  }
  eager.close();
}

}  // namespace
}  // namespace solver

int main(int argc, char** argv) {
  const reprise::Recorder recorder;
  return solver::main(argc, argv, solver::save);
}
