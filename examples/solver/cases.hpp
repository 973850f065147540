#pragma once

// The problems that both programs solve, and their common `main`.

#include <reprise/reprise.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace solver {

inline constexpr std::array<std::int64_t, 7> sides{32, 64, 96, 128, 256, 416, 512};
inline constexpr std::array tolerances{1e-3, 1e-6, 1e-9};

/// A right-hand side of seeded noise.
inline std::vector<double> charges(std::int64_t n) {
  std::mt19937 engine(static_cast<std::uint32_t>(n));
  std::vector<double> b(static_cast<std::size_t>(n * n));
  for (double& value : b) value = static_cast<double>(engine()) * 0x1p-31 - 1;
  return b;
}

/// The bytes of a solution, followed by its number of steps.
inline std::string record_of(const std::vector<double>& x, std::int32_t steps) {
  return std::string(reinterpret_cast<const char*>(x.data()), x.size() * sizeof(double)) +
         std::to_string(steps) + '\n';
}

/// Calls `work` with the folder on the command line. With no GPU, tests take 77 for a skip.
inline int main(int argc, char** argv, void (*work)(const std::filesystem::path&)) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " FOLDER\n";
    return 2;
  }
  if (!reprise::is_available()) {
    std::cerr << "this example needs a GPU\n";
    const char* required = std::getenv("REPRISE_REQUIRE_GPU");  // NOLINT(concurrency-mt-unsafe)
    return required != nullptr && std::string_view(required) == "1" ? 1 : 77;
  }
  work(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace solver
