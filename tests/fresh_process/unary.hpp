#pragma once

// Saves GPU functions of one input, which the loading program runs as its workload `unary`.

#include <reprise/ops.hpp>

#include <functional>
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

using Unary = std::function<Floats(const Floats&)>;

/// Feeds a function its own result, scaled down, three times over. That must have the input's
/// shape. The function is also in a branch that never runs.
inline Unary in_a_loop(const Unary& function) {
  return [function](const Floats& x) {
    Floats y = x + 0;
    const auto yes = rp::full<bool>(rp::Shape(), true);
    const auto step = [&] { rp::copy(y, function(y) / 256); };
    const auto skipped = [&] { rp::copy(y, function(x)); };
    rp::while_loop(yes, 3, [&] { rp::if_else(yes, step, skipped); });
    return y;
  };
}

class UnarySaver {
 public:
  explicit UnarySaver(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool is_looped = false;  ///< Whether the function is saved `in_a_loop`.

 protected:
  /// `given` takes floats of this shape, and gives floats.
  void save(const Unary& given, const rp::Shape& shape, const rp::CompileOptions<>& options = {},
            bool copies = false, const rp::SaveOptions& saving = {}) const {
    const Unary function = is_looped ? in_a_loop(given) : given;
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
