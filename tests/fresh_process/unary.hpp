#pragma once

// Saves GPU functions of one input, which the loading program runs as its workload `unary`.

#include <stdexcept>
#include <string>
#include <utility>

#include "workloads.hpp"

namespace fresh {

using Gpu = rp::gpu<>;
using Floats = rp::Tensor<float>;

/// CUDA and each of its libraries say "success" with 0.
template <class Status>
void check(Status status, const char* what) {
  if (status == Status{}) return;
  throw std::runtime_error(what + (" gave " + std::to_string(static_cast<int>(status))));
}

inline cudaStream_t stream() { return rp::current_stream().native_handle(); }

class UnarySaver {
 public:
  explicit UnarySaver(std::filesystem::path folder) : folder_(std::move(folder)) {}

 protected:
  /// `function` takes floats of this shape, and gives floats.
  template <class Function>
  void save(const Function& function, const rp::Shape& shape,
            const rp::CompileOptions<>& options = {}, bool copies = false,
            const rp::SaveOptions& saving = {}) const {
    const auto executable = rp::compile(function, options, rp::InputInfo<float>{"x", shape});
    if (executable.signature().inputs[0].copied_because.empty() == copies) {
      throw std::runtime_error(copies ? "the input is not copied" : "the input is copied");
    }
    save_with(folder_, executable, drive_unary<Gpu>(function, shape), saving);
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace fresh
