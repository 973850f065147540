// Measures a saved model as a server would use it: the time to load it, the GPU memory that it
// takes, and, if it has no state, its requests a second on one thread and on four.

#include <reprise/reprise.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <future>
#include <iostream>
#include <latch>
#include <string>
#include <vector>

namespace rp = reprise;

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Zeros for each input, with every axis at one of its bounds.
std::vector<rp::AnyTensor<>> upload_zeros(const rp::Signature& signature,
                                          std::int64_t rp::Axis::* bound) {
  std::vector<rp::AnyTensor<>> inputs;
  for (const rp::Parameter& input : signature.inputs) {
    std::vector<std::int64_t> sizes;
    sizes.reserve(input.shape.size());
    for (const rp::Axis& axis : input.shape) sizes.push_back(axis.*bound);
    const rp::Shape shape(sizes);
    const std::vector<std::byte> zeros(static_cast<std::size_t>(shape.count()) *
                                       rp::size_of(input.dtype));
    inputs.push_back(rp::AnyTensor<>::from_bytes(zeros, input.dtype, shape));
  }
  return inputs;
}

/// Each request uploads the smallest inputs, calls, and waits for the first output on the host.
double requests_a_second(const rp::Executable<>& model, int threads) {
  constexpr int requests = 2000;
  const auto serve = [&](std::latch& warm) {
    const rp::StreamGuard on(rp::Stream<>{});
    const auto call = [&] {
      const rp::AnyTensor<> output = model.call(upload_zeros(model.signature(), &rp::Axis::min))[0];
      return output.reshape({output.shape().count()}).view(rp::DType::uint8).as<std::uint8_t>();
    };
    const rp::PinnedBuffer<std::uint8_t> answer(static_cast<std::size_t>(call().size()));
    warm.arrive_and_wait();
    for (int i = 0; i < requests; ++i) {
      rp::copy(answer, call());
      rp::current_stream().synchronize();
    }
  };
  std::latch warm(threads + 1);
  std::vector<std::future<void>> workers(static_cast<std::size_t>(threads));
  for (auto& worker : workers) worker = std::async(std::launch::async, serve, std::ref(warm));
  warm.arrive_and_wait();
  const auto start = Clock::now();
  for (auto& worker : workers) worker.get();
  return threads * requests / Seconds(Clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " FILE\n";
    return 2;
  }
  rp::synchronize();
  const std::size_t free_before = rp::mem_get_info().free;
  const auto start = Clock::now();
  const auto model = rp::Bundle<>::load(argv[1]);
  std::cout << "load ms: " << 1e3 * Seconds(Clock::now() - start).count() << '\n';

  for (const std::string& name : model.names())
    model[name].call(upload_zeros(model[name].signature(), &rp::Axis::max));
  rp::synchronize();
  std::cout << "memory MB: " << static_cast<double>(free_before - rp::mem_get_info().free) / 1e6
            << '\n';

  if (!model.state().empty()) return 0;
  for (const int threads : {1, 4}) {
    const double rate = requests_a_second(model[model.names().front()], threads);
    std::cout << "requests a second on " << threads << ": " << rate << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
