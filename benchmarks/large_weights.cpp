// Times `compile` and `adopt` of a graph with gigabytes of weights, and watches the host's memory.
// Usage: reprise_large_weights GIGABYTES compile|adopt|adopt-undeclared

#include <reprise/detail/cuda/check.hpp>
#include <reprise/reprise.hpp>

#include <sys/resource.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

namespace rp = reprise;

namespace {

using Floats = rp::Tensor<float>;
using rp::detail::cuda::check;

constexpr std::int64_t floats_per_weight = 25'000'000;  // a tenth of a gigabyte

/// Gathers the first float of each weight, plus that of `x`, with copies alone.
void gather(const std::vector<const float*>& sources, float* out, cudaStream_t stream) {
  for (const float* source : sources) {
    check(cudaMemcpyAsync(out++, source, sizeof(float), cudaMemcpyDefault, stream), "a copy");
  }
}

double peak_host_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1000;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3)
    throw rp::Error("usage: reprise_large_weights GIGABYTES compile|adopt|adopt-undeclared");
  const int gigabytes = std::stoi(argv[1]);
  const std::string_view way = argv[2];

  rp::NamedTensors<> weights;
  std::vector<const float*> sources;
  for (int i = 0; i < 10 * gigabytes; ++i) {
    const auto weight = rp::full<float>({floats_per_weight}, static_cast<float>(i + 1));
    weights.emplace_back(std::to_string(i), weight);
    sources.push_back(weight.data());
  }
  const auto x = rp::ones<float>({1});
  const auto y = rp::zeros<float>({sources.size() + 1});
  const auto work = [&](const Floats& in, const Floats& out) {
    std::vector<const float*> all = sources;
    all.push_back(in.data());
    gather(all, out.data(), rp::current_stream().native_handle());
    return out;
  };

  cudaStream_t stream = rp::current_stream().native_handle();
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "capturing");
  work(x, y);
  check(cudaStreamEndCapture(stream, &graph), "capturing");
  rp::synchronize();

  const double before = peak_host_megabytes();
  const auto start = std::chrono::steady_clock::now();
  const auto executable =
      way == "compile"
          ? rp::compile([&](const Floats& in) { return work(in, rp::empty<float>(y.shape())); },
                        {.weights = weights}, rp::InputInfo<float>{"x", {1}})
          : rp::adopt(graph, {{"x", x}}, {{"y", y}},
                      {.weights = way == "adopt" ? weights : rp::NamedTensors<>{}});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const std::vector<float> result = rp::as<float>(executable(rp::full<float>({1}, -1))).to_vector();
  if (result.back() != -1 || result[sources.size() - 1] != static_cast<float>(sources.size()))
    throw rp::Error("a wrong result");
  std::cout << way << ", " << gigabytes << " GB: " << time.count() << " s, "
            << time.count() / gigabytes
            << " s a gigabyte; the process's peak on the host went from " << before << " to "
            << peak_host_megabytes() << " MB\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
