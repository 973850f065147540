// Runs the saved solver, and checks each solution against the eager one and against the equation.
// The host compiler builds this program, which has no kernels.

#include <cmath>
#include <fstream>
#include <stdexcept>

#include "cases.hpp"

namespace rp = reprise;

namespace solver {
namespace {

/// The length of b - A x, over that of b.
double relative_residual(const std::vector<double>& x, const std::vector<double>& b,
                         std::size_t n) {
  double residual = 0;
  double whole = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    const double across = (i % n > 0 ? x[i - 1] : 0) + (i % n + 1 < n ? x[i + 1] : 0);
    const double down = (i / n > 0 ? x[i - n] : 0) + (i / n + 1 < n ? x[i + n] : 0);
    residual += std::pow(b[i] - (4 * x[i] - across - down), 2);
    whole += b[i] * b[i];
  }
  return std::sqrt(residual / whole);
}

void run(const std::filesystem::path& folder) {
  const auto solve = rp::Executable<>::load(folder / "solver.json");
  std::ifstream eager(folder / "eager.bin", std::ios::binary);
  for (const std::int64_t n : sides) {
    for (const double tolerance : tolerances) {
      const std::vector<double> b = charges(n);
      const auto [x, steps, unfinished] = rp::as<double, std::int32_t, bool>(
          solve(rp::Tensor<double>::from_host(b, {n, n}), tolerance));
      const double residual = relative_residual(x.to_vector(), b, static_cast<std::size_t>(n));
      std::cout << n << " by " << n << " to " << tolerance << ": " << steps.to_vector()[0]
                << " steps, residual " << residual << '\n';
      if (unfinished.to_vector()[0] || !(residual <= tolerance))
        throw std::runtime_error("that misses the tolerance");

      const std::string record = record_of(x.to_vector(), steps.to_vector()[0]);
      std::string expected(record.size(), '\0');
      if (!eager.read(expected.data(), std::ssize(expected)) || record != expected)
        throw std::runtime_error("that differs from the eager result in eager.bin");
    }
  }
  std::cout << "Each equals the eager result bit for bit, after as many steps\n";
}

}  // namespace
}  // namespace solver

int main(int argc, char** argv) { return solver::main(argc, argv, solver::run); }
