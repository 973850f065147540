// Compiles a function, saves it, loads it and calls it, as a user of a package would.

#include <reprise/blas.hpp>
#include <reprise/ops.hpp>
#include <reprise/recorder.hpp>
#include <reprise/reprise.hpp>

#ifdef CONSUMER_WITH_BENCH
#include <reprise/bench.hpp>

#include <CLI/Version.hpp>  // shows that CLI11 came along, without the cost of compiling it
#endif

#include <cstdlib>
#include <exception>
#include <iostream>
#include <vector>

namespace rp = reprise;

namespace {

template <rp::DeviceTag Tag>
bool round_trip(const char* path) {
  using Floats = rp::Tensor<float, Tag>;
  rp::compile<Tag>([](const Floats& a) { return a + a; }, rp::InputInfo<float>{"a", {2, 2}})
      .save(path);

  const auto twice = rp::Executable<Tag>::load(path);
  const auto input = Floats::from_host({1, 2, 3, 4}, {2, 2});
  const Floats doubled = twice(input);
  const std::vector<float> product = rp::matmul(doubled, input).to_vector();

  const bool right = product == std::vector<float>{14, 20, 30, 44};
  std::cout << (right ? "right" : "WRONG") << " on " << twice.device()
            << ", with CUDA=" << REPRISE_WITH_CUDA << " NVTX=" << REPRISE_WITH_NVTX << '\n';
  return right;
}

#ifdef __CUDACC__
/// Whether a graph that copies one float does so once it is adopted.
bool adopts() {
  const auto x = rp::ones<float>({1});
  const auto y = rp::zeros<float>({1});
  cudaStream_t stream = rp::current_stream().native_handle();
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  rp::copy(y, x);
  cudaStreamEndCapture(stream, &graph);
  const auto copy = rp::adopt(graph, {{"x", x}}, {{"y", y}});
  cudaGraphDestroy(graph);
  copy.verify();
  return rp::as<float>(copy(rp::full<float>({1}, 5))).to_vector() == std::vector<float>{5};
}
#endif

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: consumer FILE\n";
    return 2;
  }
  const rp::Recorder recorder;
#ifdef __CUDACC__
  if (rp::is_available() || std::getenv("REPRISE_REQUIRE_GPU") != nullptr) {
    return adopts() && round_trip<rp::gpu<>>(argv[1]) ? 0 : 1;
  }
#endif
  return round_trip<rp::cpu>(argv[1]) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
