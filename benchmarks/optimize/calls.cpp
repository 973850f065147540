// Calls a model that worker.py saved, on its inputs in turn, and requires PyTorch's results. It
// prints the time of a call. With a count, it checks that many calls on a busy GPU instead.

#include <reprise/reprise.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

namespace {

namespace fs = std::filesystem;
namespace rp = reprise;

using Bytes = std::vector<std::byte>;
using Tensors = std::vector<rp::AnyTensor<>>;

/// The tensors of one parameter's type that a file holds, one after another.
Tensors read_tensors(const fs::path& path, const rp::Parameter& parameter) {
  std::vector<std::int64_t> sizes(parameter.shape.size());
  std::ranges::transform(parameter.shape, sizes.begin(), &rp::Axis::max);
  const rp::Shape shape(sizes);
  Bytes bytes(static_cast<std::size_t>(shape.count()) * rp::size_of(parameter.dtype));
  Tensors tensors;
  for (std::ifstream file(path, std::ios::binary);
       file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));)
    tensors.push_back(rp::AnyTensor<>::from_bytes(bytes, parameter.dtype, shape));
  if (tensors.empty()) throw std::runtime_error("cannot read " + path.string());
  return tensors;
}

class Caller {
 public:
  Caller(const rp::Bundle<>& model, const fs::path& folder)
      : model_(model),
        call_(model["call"]),
        inputs_(read_tensors(folder / "inputs.bin", call_.signature().inputs[0])),
        outputs_(read_tensors(folder / "outputs.bin", call_.signature().outputs[0])) {
    for (const rp::AnyTensor<>& output : outputs_) expected_.push_back(output.to_bytes());
  }

  [[nodiscard]] std::size_t inputs() const { return inputs_.size(); }

  void reset() const {
    if (model_.contains("reset")) model_["reset"].run(Tensors{}, Tensors{});
    rp::current_stream().synchronize();
  }

  /// Each call has another input and another output than the last.
  void call(std::size_t count) const {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t turn = i % inputs_.size();
      call_.run(std::span(inputs_).subspan(turn, 1), std::span(outputs_).subspan(turn, 1));
    }
    rp::current_stream().synchronize();
  }

  /// Calls once on each input, with outputs that hold other inputs' results.
  void check() {
    std::ranges::rotate(outputs_, outputs_.begin() + 1);
    reset();
    call(inputs());
    if (!std::ranges::equal(outputs_, expected_, {}, &rp::AnyTensor<>::to_bytes))
      throw std::runtime_error("a result differs from PyTorch's");
  }

 private:
  rp::Bundle<> model_;
  rp::Executable<> call_;
  Tensors inputs_;
  Tensors outputs_;
  std::vector<Bytes> expected_;
};

double microseconds_of(const Caller& caller) {
  constexpr std::size_t calls = 100;
  std::array<double, 1 + 5> rounds{};  // the first warms up
  for (double& round : rounds) {
    caller.reset();
    const auto start = std::chrono::steady_clock::now();
    caller.call(calls);
    const auto time = std::chrono::steady_clock::now() - start;
    round = std::chrono::duration<double, std::micro>(time).count() / calls;
  }
  std::sort(rounds.begin() + 1, rounds.end());
  return rounds[3];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: " << argv[0] << " FOLDER [CALLS]\n";
    return 2;
  }
  const fs::path folder = argv[1];
  const auto model = rp::Bundle<>::load(folder / "model.json");
  Caller caller(model, folder);
  caller.check();
  if (argc == 2) {
    std::cout << "{\"reprise_us\": " << microseconds_of(caller) << "}\n";
    return 0;
  }

  const Caller other(model.clone(), folder);
  const std::jthread busy([&](const std::stop_token& stop) {
    const rp::StreamGuard on{rp::Stream<>()};
    for (; !stop.stop_requested(); other.call(other.inputs())) other.reset();
  });
  std::size_t done = 0;
  for (; done < std::stoul(argv[2]); done += caller.inputs()) caller.check();
  std::cout << "{\"right_calls\": " << done << "}\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
