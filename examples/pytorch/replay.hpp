#pragma once

// Makes the calls with which reprise_torch checks a file. This runs in a fresh process.

#include <reprise/reprise.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "described.hpp"

namespace shim {

/// Reads `calls.json` and `inputs` in a folder, and writes `results` there. In those two files,
/// each tensor is its number of bytes, and then the bytes.
class Replay {
 public:
  explicit Replay(const std::filesystem::path& folder)
      : calls_(Json::parse(std::ifstream(folder / "calls.json"))),
        inputs_(folder / "inputs", std::ios::binary),
        results_(folder / "results", std::ios::binary) {
    inputs_.exceptions(std::ios::failbit);
    results_.exceptions(std::ios::failbit | std::ios::badbit);
  }

  void run(const std::filesystem::path& path) {
    rp::set_device(calls_.at("device").get<int>());
    if (calls_.at("trials").at(0).at(0).at("function").get<std::string>().empty()) {
      run_trials(rp::Executable<>::load(path),
                 [](const auto& only, const std::string& /*name*/) { return only; });
    } else {
      run_trials(rp::Bundle<>::load(path),
                 [](const auto& bundle, const std::string& name) { return bundle[name]; });
    }
    results_.close();
  }

 private:
  template <class Model, class Choose>
  void run_trials(const Model& loaded, Choose function_of) {
    for (const Json& trial : calls_.at("trials")) {
      const Model model = loaded.clone();
      for (const Json& each : trial) call(function_of(model, each.at("function")), each);
      const auto state = model.state();
      for (const Json& name : calls_.at("state")) write(state.at(name));
    }
  }

  void call(const rp::Executable<>& function, const Json& described) {
    std::vector<rp::AnyTensor<>> inputs;
    for (const Json& input : described.at("inputs"))
      inputs.push_back(rp::AnyTensor<>::from_bytes(read(), dtype_in(input), shape_in(input)));
    const rp::Outputs<> outputs = function.call(inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) write(outputs[i]);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (function.signature().inputs[i].in_place) write(inputs[i]);
    }
  }

  std::vector<std::byte> read() {
    std::uint64_t size = 0;
    inputs_.read(reinterpret_cast<char*>(&size), sizeof(size));
    std::vector<std::byte> bytes(size);
    inputs_.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
    return bytes;
  }

  void write(const rp::AnyTensor<>& tensor) {
    const std::vector<std::byte> bytes = tensor.to_bytes();
    const std::uint64_t size = bytes.size();
    results_.write(reinterpret_cast<const char*>(&size), sizeof(size));
    results_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
  }

  Json calls_;
  std::ifstream inputs_;
  std::ofstream results_;
};

}  // namespace shim
