#pragma once

#include <reprise/bundle.hpp>
#include <reprise/stream.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "arguments.hpp"

namespace reprise::triton {

/// A loaded file and a stream, on either kind of device.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// The same weights and state, with a stream of its own.
  [[nodiscard]] virtual std::unique_ptr<Runner> on_new_stream() const = 0;
  /// A copy of the state, on the same stream.
  [[nodiscard]] virtual std::unique_ptr<Runner> clone() const = 0;

  /// Throws `ArgumentError` for shapes that the function does not take.
  virtual void check_shapes(const std::string& function,
                            const std::vector<Shape>& shapes) const = 0;

  /// Returns the function's results. Those that are not `wanted` have no bytes.
  [[nodiscard]] virtual std::vector<Array> call(const std::string& function,
                                                const Arguments& arguments,
                                                const std::vector<bool>& wanted) const = 0;

  /// After a fault in a kernel, CUDA fails every later call in the process.
  [[nodiscard]] virtual bool is_broken() const = 0;
};

template <DeviceTag Tag>
class RunnerOn final : public Runner {
 public:
  explicit RunnerOn(const Bundle<Tag>& bundle) : RunnerOn(bundle, Stream<Tag>(bundle.device())) {}
  RunnerOn(const Bundle<Tag>& bundle, const Stream<Tag>& stream)
      : bundle_(bundle.on(stream)), stream_(stream) {}

  [[nodiscard]] std::unique_ptr<Runner> on_new_stream() const override {
    return std::make_unique<RunnerOn>(bundle_);
  }

  [[nodiscard]] std::unique_ptr<Runner> clone() const override {
    return std::make_unique<RunnerOn>(bundle_.clone(), stream_);
  }

  void check_shapes(const std::string& function, const std::vector<Shape>& shapes) const override {
    static_cast<void>(bundle_[function].output_shapes(shapes));
  }

  [[nodiscard]] std::vector<Array> call(const std::string& function, const Arguments& arguments,
                                        const std::vector<bool>& wanted) const override {
    const StreamGuard on(stream_);
    const Executable<Tag> executable = bundle_[function];
    std::vector<AnyTensor<Tag>> inputs;
    inputs.reserve(arguments.tensors.size());
    for (const Array& each : arguments.tensors)
      inputs.push_back(AnyTensor<Tag>::from_bytes(each.bytes, each.dtype, each.shape));
    const Outputs<Tag> outputs = executable.call(inputs, arguments.scalars);

    std::vector<Array> results;
    const auto add = [&](const AnyTensor<Tag>& tensor) {
      results.push_back({tensor.dtype(), tensor.shape(),
                         wanted[results.size()] ? tensor.to_bytes() : std::vector<std::byte>()});
    };
    for (std::size_t i = 0; i < outputs.size(); ++i) add(outputs[i]);
    auto input = inputs.begin();
    for (const Parameter& parameter : executable.signature().inputs) {
      if (parameter.in_place) add(*input);
      if (!parameter.scalar) ++input;
    }
    stream_.synchronize();  // so that a fault shows, even if no result is wanted
    return results;
  }

  [[nodiscard]] bool is_broken() const override try {
    stream_.synchronize();
    return false;
  } catch (const CudaError&) {
    return true;
  }

 private:
  Bundle<Tag> bundle_;
  Stream<Tag> stream_;
};

}  // namespace reprise::triton
