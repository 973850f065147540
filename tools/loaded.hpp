#pragma once

// A file on the device that its target calls for.

#include <reprise/detail/device/profiled.hpp>
#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/loading.hpp>
#include <reprise/device.hpp>
#include <reprise/random.hpp>
#include <reprise/stream.hpp>

#include <cstddef>
#include <memory>
#include <vector>

#include "commands.hpp"
#include "inputs.hpp"

namespace reprise::command {

/// Calls `visit` with the tag that runs this program.
template <class Visit>
auto with_tag(const detail::Program& program, Visit visit) {
  if (program.target == "cpu") return visit(cpu{});
#if REPRISE_WITH_CUDA
  return visit(gpu<>{});
#else
  throw IncompatibleDevice(detail::text("the file was saved for ", program.target,
                                        ", but this reprise was built without CUDA"));
#endif
}

/// Makes the device current, and loads the file there.
template <DeviceTag Tag>
auto load(const detail::FileReader& file, const Options& options) {
  const detail::Profiled range("load");
  set_device<Tag>(options.device);
  manual_seed<Tag>(options.seed, options.device);
  return detail::load_engine<detail::BackendOf<Tag>>(file, options.device);
}

/// A loaded file with its arguments on the device, ready to be called on the current stream.
template <DeviceTag Tag>
class Loaded {
 public:
  using B = detail::BackendOf<Tag>;
  using View = detail::View<B>;

  Loaded(const detail::FileReader& file, const Inputs& inputs, const Options& options)
      : engine_(load<Tag>(file, options)),
        tensors_(inputs.each.size()),
        arguments_(inputs.each.size()),
        outputs_(signature().outputs.size()),
        earlier_outputs_(outputs_.size()) {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Input& input = inputs.each[i];
      arguments_[i].value = input.value;
      if (signature().inputs[i].scalar) continue;
      tensors_[i] = View::allocate(input.array.shape, input.array.dtype, stream());
      tensors_[i].upload(input.array.bytes, stream());
      arguments_[i].view = &tensors_[i];
    }
  }
  Loaded(const Loaded&) = delete;  // the arguments point to the tensors
  Loaded& operator=(const Loaded&) = delete;

  /// Queues one call with fresh outputs. As in `y = executable(x)`, the last call's still live, so
  /// that these have other addresses.
  void call() {
    outputs_.swap(earlier_outputs_);
    for (View& output : outputs_) output.storage = {};
    engine_->call(arguments_, outputs_, stream());
  }

  /// The last call's outputs, and then the in-place inputs.
  [[nodiscard]] std::vector<View> results() const {
    std::vector<View> all = outputs_;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (signature().inputs[i].in_place) all.push_back(tensors_[i]);
    }
    return all;
  }

  [[nodiscard]] const detail::Engine<B>& engine() const { return *engine_; }
  [[nodiscard]] const Signature& signature() const { return engine_->program().signature; }
  [[nodiscard]] const std::vector<detail::Argument<B>>& arguments() const { return arguments_; }
  [[nodiscard]] detail::StreamState<B>& stream() const { return engine_->current_stream(); }

 private:
  std::shared_ptr<detail::Engine<B>> engine_;
  std::vector<View> tensors_;  // for each input; a scalar's has no storage
  std::vector<detail::Argument<B>> arguments_;
  std::vector<View> outputs_;
  std::vector<View> earlier_outputs_;
};

}  // namespace reprise::command
