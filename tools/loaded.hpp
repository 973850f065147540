#pragma once

// A file on the device that its architecture calls for.

#include <reprise/any_tensor.hpp>
#include <reprise/bundle.hpp>
#include <reprise/device.hpp>
#include <reprise/executable.hpp>
#include <reprise/file.hpp>
#include <reprise/random.hpp>
#include <reprise/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "commands.hpp"
#include "inputs.hpp"

namespace reprise::command {

/// Calls `visit` with the tag that runs this file.
template <class Visit>
auto with_tag(const SavedFile& file, Visit visit) {
  if (file.architecture() == "cpu") return visit(cpu{});
#if REPRISE_WITH_CUDA
  return visit(gpu<>{});
#else
  throw IncompatibleDevice("the file was saved for " + file.architecture() +
                           ", but this reprise was built without CUDA");
#endif
}

/// Whether loading replays the file's sample.
enum class Replay : std::uint8_t { check, skip };

template <DeviceTag Tag>
bool has_too_few_multiprocessors(const SavedFile& file, int device) {
  const std::optional<DeviceRequirements> needs = file.requirements();
  return needs && file.architecture() == Device<Tag>(device).architecture() &&
         std::cmp_less(detail::BackendOf<Tag>::multiprocessors(device), needs->multiprocessors);
}

/// Makes the device current, and loads the file there.
template <DeviceTag Tag>
Bundle<Tag> load(const SavedFile& file, const Options& options, Replay replay) {
  set_device<Tag>(options.device);
  manual_seed<Tag>(options.seed, options.device);
  try {
    return Bundle<Tag>::load(file, {.verify = replay == Replay::check,
                                    .fewer_multiprocessors = options.fewer_multiprocessors});
  } catch (const IncompatibleDevice& error) {
    if (options.fewer_multiprocessors || !has_too_few_multiprocessors<Tag>(file, options.device))
      throw;
    throw IncompatibleDevice(
        detail::text(error.what(), "; the flag for that is --fewer-multiprocessors"));
  }
}

/// A loaded file of one function with its arguments on the device, ready to be called on the
/// current stream.
template <DeviceTag Tag>
class Loaded {
 public:
  /// The other functions of `whole`, if it has any, are loaded for the sake of their state.
  Loaded(const SavedFile& file, const Inputs& inputs, const Options& options,
         const SavedFile* whole = nullptr)
      : bundle_(load<Tag>(whole != nullptr ? *whole : file, options,
                          options.no_verify ? Replay::skip : Replay::check)),
        executable_(bundle_[file.functions().front()]) {
    for (std::size_t i = 0; i < inputs.each.size(); ++i) {
      const Parameter& parameter = file.signature().inputs[i];
      const auto& [value, array, path] = inputs.each[i];
      if (parameter.scalar) {
        scalars_.push_back(value);
        continue;
      }
      tensors_.push_back(AnyTensor<Tag>::from_bytes(array.bytes, array.dtype, array.shape));
      if (parameter.in_place) in_place_.push_back(tensors_.back());
    }
  }

  /// Queues one call with new outputs. As in `y = executable(x)`, the previous outputs are still
  /// alive during the call, so the new ones get other addresses.
  void call() { outputs_ = executable_.call(tensors_, scalars_); }

  /// The last call's outputs, and then the in-place inputs.
  [[nodiscard]] std::vector<AnyTensor<Tag>> results() const {
    std::vector<AnyTensor<Tag>> all;
    for (std::size_t i = 0; outputs_ && i < outputs_->size(); ++i) all.push_back((*outputs_)[i]);
    all.insert(all.end(), in_place_.begin(), in_place_.end());
    return all;
  }

  [[nodiscard]] const Bundle<Tag>& bundle() const { return bundle_; }
  [[nodiscard]] const Executable<Tag>& executable() const { return executable_; }
  [[nodiscard]] const std::vector<AnyTensor<Tag>>& tensors() const { return tensors_; }
  [[nodiscard]] const std::vector<Scalar>& scalars() const { return scalars_; }

 private:
  Bundle<Tag> bundle_;
  Executable<Tag> executable_;
  std::vector<AnyTensor<Tag>> tensors_;
  std::vector<AnyTensor<Tag>> in_place_;
  std::vector<Scalar> scalars_;
  std::optional<Outputs<Tag>> outputs_;
};

}  // namespace reprise::command
