// Times `compile` to the first loaded call as a function grows, on the cpu tag.
// Usage: reprise_compile_scaling [SMALL], which compares SMALL, 2,000 by default, with ten times
// it.

#include <reprise/ops.hpp>
#include <reprise/reprise.hpp>

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <iostream>
#include <limits>
#include <string>
#include <utility>
#include <vector>

namespace rp = reprise;

namespace {

using Floats = rp::Tensor<float, rp::cpu>;

struct Workload {
  std::function<Floats(Floats)> function;
  rp::CompileOptions<rp::cpu> options{};
};

Workload weights(int count) {
  Workload made;
  std::vector<Floats> all;
  for (int i = 0; i < count; ++i) {
    all.push_back(rp::ones<float, rp::cpu>({4}));
    if (i % 2 == 0) made.options.weights.emplace_back(std::to_string(i), all.back());
  }
  made.function = [all](Floats x) {
    for (const Floats& weight : all) x = x + weight;
    return x;
  };
  return made;
}

Workload nodes(int count) {
  return {[count](Floats x) {
    for (int i = 0; i < count; ++i) x = x + 1;
    return x;
  }};
}

Workload live_temporaries(int count) {
  return {[count](Floats x) {
    std::vector<Floats> live;
    live.reserve(static_cast<std::size_t>(count));
    for (int i = 0; i < count; ++i) live.push_back(rp::ones<float, rp::cpu>({4 + i * 37 % 200}));
    for (Floats& each : live) x = x + std::exchange(each, {}).slice(0, 4);
    return x;
  }};
}

/// The least of three runs. Each function adds `count` to its input.
double seconds(Workload (*make)(int), int count, const std::filesystem::path& file) {
  const Workload workload = make(count);
  double least = std::numeric_limits<double>::max();
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    rp::compile<rp::cpu>(workload.function, workload.options, rp::InputInfo<float>{"x", {4}})
        .save(file);
    const auto loaded = rp::Executable<rp::cpu>::load(file);
    const Floats result = loaded(rp::zeros<float, rp::cpu>({4}));
    if (result.to_vector().back() != static_cast<float>(count)) throw rp::Error("a wrong result");
    least = std::min(
        least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

}  // namespace

int main(int argc, char** argv) try {
  const int small = argc > 1 ? std::stoi(argv[1]) : 2000;
  const auto file =
      std::filesystem::temp_directory_path() / ("reprise-scaling-" + std::to_string(getpid()));
  for (const auto& [name, make] : {std::pair("weights", &weights), std::pair("nodes", &nodes),
                                   std::pair("live temporaries", &live_temporaries)}) {
    const double before = seconds(make, small, file);
    const double after = seconds(make, 10 * small, file);
    std::cout << name << ": " << before << " s for " << small << ", " << after
              << " s for ten times as many: " << after / before << " times\n";
  }
  std::filesystem::remove(file);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
