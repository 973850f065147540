// Runs a workload that export.py saved, and requires PyTorch's results, bit for bit. This program
// is built by the host compiler, and links neither PyTorch nor any of CUDA's libraries.

#include <reprise/reprise.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace fs = std::filesystem;
namespace rp = reprise;

namespace {

using Bytes = std::vector<std::byte>;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;
using Microseconds = std::chrono::duration<double, std::micro>;
using Tensors = std::vector<rp::AnyTensor<>>;

/// The new inputs and PyTorch's results, from the files NAME.bin in a folder.
class RawFiles {
 public:
  explicit RawFiles(const fs::path& folder) {
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (entry.path().extension() != ".bin") continue;
      Bytes& bytes = contents_[entry.path().stem()] = Bytes(entry.file_size());
      std::ifstream file(entry.path(), std::ios::binary);
      if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
        throw std::runtime_error("cannot read " + entry.path().string());
      }
    }
  }

  const Bytes& operator[](const std::string& name) const {
    const auto found = contents_.find(name);
    if (found == contents_.end()) throw std::runtime_error("the folder has no " + name + ".bin");
    return found->second;
  }

 private:
  std::map<std::string, Bytes> contents_;
};

/// Each workload has one shape.
rp::Shape shape_of(const rp::Parameter& parameter) {
  std::vector<std::int64_t> sizes(parameter.shape.size());
  std::ranges::transform(parameter.shape, sizes.begin(), &rp::Axis::max);
  return rp::Shape(sizes);
}

Tensors upload_inputs(const rp::Signature& signature, const RawFiles& files) {
  Tensors inputs;
  for (const rp::Parameter& input : signature.inputs) {
    inputs.push_back(rp::AnyTensor<>::from_bytes(files[input.name], input.dtype, shape_of(input)));
  }
  return inputs;
}

Tensors make_outputs(const rp::Signature& signature) {
  Tensors outputs;
  for (const rp::Parameter& output : signature.outputs) {
    outputs.push_back(rp::AnyTensor<>::empty(output.dtype, shape_of(output)));
  }
  return outputs;
}

std::vector<Bytes> download(const Tensors& tensors) {
  std::vector<Bytes> contents(tensors.size());
  std::ranges::transform(tensors, contents.begin(), &rp::AnyTensor<>::to_bytes);
  return contents;
}

void require_equal(const rp::Signature& signature, const std::vector<Bytes>& results,
                   const RawFiles& files) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = signature.outputs[i].name;
    const Bytes& found = results[i];
    const Bytes& expected = files[name];
    if (found.size() != expected.size()) throw std::runtime_error(name + ".bin has the wrong size");
    const auto wrong = std::transform_reduce(found.begin(), found.end(), expected.begin(),
                                             std::size_t{0}, std::plus{}, std::not_equal_to{});
    if (wrong != 0) {
      throw std::runtime_error("'" + name + "' differs from PyTorch's in " + std::to_string(wrong) +
                               " of " + std::to_string(found.size()) + " bytes");
    }
  }
}

void check(const fs::path& path, const RawFiles& files) {
  const auto executable = rp::Executable<>::load(path);
  const rp::Signature& signature = executable.signature();
  std::cout << executable << '\n';
  for (const auto* parameters : {&signature.inputs, &signature.outputs}) {
    for (const rp::Parameter& p : *parameters) {
      if (!p.copied_because.empty())
        std::cout << p.name << " is copied: " << p.copied_because << '\n';
    }
  }

  executable.verify();
  std::cout << "the saved sample gives the saved result\n";

  const Tensors outputs = make_outputs(signature);
  executable.run(upload_inputs(signature, files), outputs);
  require_equal(signature, download(outputs), files);
  std::cout << "new inputs give PyTorch's results, bit for bit\n";

  if (!outputs.empty() && signature.outputs[0].name == "logits") {
    const auto logits = outputs[0].as<rp::float16>().to_vector();
    const auto best = std::ranges::max_element(logits, {}, [](auto x) { return float(x); });
    std::cout << "label: " << best - logits.begin() << '\n';
  }
}

/// Times from a ready context and inputs on the host, as baselines.py does for PyTorch.
void measure(const fs::path& path, const RawFiles& files) {
  rp::init();
  rp::synchronize();

  const auto start = Clock::now();
  const auto executable = rp::Executable<>::load(path);
  const Milliseconds load = Clock::now() - start;
  const rp::Signature& signature = executable.signature();
  const Tensors inputs = upload_inputs(signature, files);
  const Tensors outputs = make_outputs(signature);
  executable.run(inputs, outputs);
  const auto results = download(outputs);
  const Milliseconds first = Clock::now() - start;
  require_equal(signature, results, files);

  // Calls alternate between two sets of tensors, so that each one pays for patching.
  const std::array in{inputs, upload_inputs(signature, files)};
  const std::array out{outputs, make_outputs(signature)};
  constexpr std::size_t calls = 200;
  const auto time_round = [&] {
    const auto begin = Clock::now();
    for (std::size_t call = 0; call < calls; ++call) executable.run(in[call % 2], out[call % 2]);
    executable.stream().synchronize();
    return Microseconds(Clock::now() - begin).count() / calls;
  };
  time_round();  // to warm up
  std::array<double, 7> rounds{};
  std::ranges::generate(rounds, time_round);
  std::ranges::sort(rounds);
  for (const Tensors& last : out) require_equal(signature, download(last), files);

  std::cout << std::fixed << std::setprecision(2) << "load: " << load.count() << " ms\n"
            << "load plus first result: " << first.count() << " ms\n"
            << "steady call: " << rounds[rounds.size() / 2] << " us\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const bool timed = argc == 3 && std::string_view(argv[2]) == "--time";
  if (argc != 2 && !timed) {
    std::cerr << "usage: " << argv[0] << " FOLDER [--time]\n";
    return 2;
  }
  std::cout << std::unitbuf;  // so that a crash loses no line
  const fs::path folder = argv[1];
  (timed ? measure : check)(folder / "executable.json", RawFiles(folder));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
