#pragma once

#include <reprise/detail/api/description.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/program/bundle_names.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/file_contents.hpp>
#include <reprise/shape.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// A named tensor in a saved file.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape{};
  bool operator==(const TensorInfo&) const = default;
};

/// Describes a file that `save` wrote, without loading it. Opening one needs no device
/// and runs no code from it. Copies share the open file. If that is rewritten in place meanwhile,
/// loading gives the contents that were opened or throws `FormatError`.
///
/// In a bundle of several functions, `file[name]` describes one. Without that, `signature`,
/// `metadata`, `output_shapes`, `draws_random_numbers` and `sample_input` throw `ArgumentError`.
/// In a file of several targets, each member but `targets` describes the first target.
class SavedFile {
 public:
  /// Checks all of the file but the contents of weights and state, which `Executable::load` checks.
  /// Throws `FormatError`, or `Error` for a path that cannot be read.
  explicit SavedFile(const std::filesystem::path& path) : inside_(detail::open_file(path)) {}

  /// The same from a file's bytes, which must outlive this and its copies.
  explicit SavedFile(std::span<const std::byte> bytes) : inside_(detail::open_file(bytes)) {}

  // A move makes a copy, so a `SavedFile` is never empty.
  SavedFile(const SavedFile&) = default;
  SavedFile& operator=(const SavedFile&) = default;

  /// The `Device::architecture` that it loads on: "sm_90" or the like, or "cpu".
  [[nodiscard]] const std::string& architecture() const noexcept { return package().target; }

  /// The file as if it had only one target, for each that it has. Only `merge` gives it several.
  [[nodiscard]] std::vector<SavedFile> targets() const {
    std::vector<SavedFile> all(inside_.targets.size(), *this);
    for (std::size_t i = 0; i < all.size(); ++i) all[i].inside_ = inside_.only(inside_.targets[i]);
    return all;
  }

  /// The names of the functions. The one of a file that `Executable::save` wrote is "main".
  [[nodiscard]] std::vector<std::string> functions() const { return inside_.names(); }

  /// The file as if it had only this function, to describe or to load. Throws `ArgumentError` for
  /// an unknown name.
  [[nodiscard]] SavedFile operator[](std::string_view name) const {
    SavedFile one = *this;
    one.inside_.functions = inside_.functions.subspan(detail::find_function(functions(), name), 1);
    return one;
  }

  /// The names, types and shapes of the inputs and outputs.
  [[nodiscard]] const Signature& signature() const { return function().signature; }

  /// The metadata that `compile` or `adopt` was given.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const {
    return function().metadata;
  }

  /// The named weights, in the order in which they were declared. Those of several functions have
  /// the names that `Bundle::weights` gives.
  [[nodiscard]] std::vector<TensorInfo> weights() const { return named(detail::Role::weight); }

  /// The named state.
  [[nodiscard]] std::vector<TensorInfo> state() const { return named(detail::Role::state); }

  /// Whether a call may leave something for later ones in memory that `state` does not list, such
  /// as an undeclared tensor or a `__device__` variable. A CUDA library's workspace does not count.
  [[nodiscard]] bool has_unnamed_state() const {
    return detail::has_unnamed_state(package(), inside_.functions);
  }

  /// How much of the author's data the file holds, and on what grounds. Empty for a file of release
  /// 0.1, which did not record this.
  [[nodiscard]] std::optional<FileContents> contents() const {
    return detail::recorded_contents(package(), inside_.functions);
  }

  /// What the file asks of a GPU. Empty for a file of release 0.1, which did not record this.
  [[nodiscard]] std::optional<DeviceRequirements> requirements() const {
    return detail::recorded_requirements(package());
  }

  /// The safetensors file that holds the weights. Empty if they are in this one.
  [[nodiscard]] std::filesystem::path weights_path() const {
    return detail::weights_path_of(inside_);
  }

  /// The outputs' shapes for tensor inputs of these shapes. Throws `ArgumentError`, as a call
  /// would, for shapes that the signature does not allow.
  [[nodiscard]] std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const {
    return detail::outline_for(inside_, inputs).outputs;
  }

  /// Whether a call with tensor inputs of these shapes draws from the device's generator.
  [[nodiscard]] bool draws_random_numbers(const std::vector<Shape>& inputs) const {
    return detail::outline_for(inside_, inputs).draws != 0;
  }

  /// Whether it holds, for each function, the call that `verify` repeats.
  [[nodiscard]] bool has_sample() const noexcept {
    return std::ranges::all_of(inside_.functions,
                               [](const auto& each) { return each.sample.has_value(); });
  }

  /// The sample's elements for input number `input`, repeated or cut to fill `shape`. Throws
  /// `ArgumentError` if there is no sample, or no such input.
  [[nodiscard]] std::vector<std::byte> sample_input(std::size_t input, const Shape& shape) const {
    if (!function().sample || input >= signature().inputs.size())
      throw ArgumentError(detail::text("the file has no sample for input ", input));
    const auto count = static_cast<std::size_t>(shape.count());
    return detail::repeated(function().sample->inputs[input],
                            count * size_of(signature().inputs[input].dtype));
  }

 private:
  friend detail::Inside;

  [[nodiscard]] const detail::Package& package() const noexcept { return *inside_.package; }
  [[nodiscard]] const detail::SavedFunction& function() const { return inside_.function(); }

  [[nodiscard]] std::vector<TensorInfo> named(detail::Role role) const {
    const auto places = detail::named_places(package(), inside_.functions, role);
    std::vector<TensorInfo> tensors;
    for (const auto& [name, i] : detail::listed_names(places))
      tensors.push_back({name, places[i].dtype, places[i].shape});
    return tensors;
  }

  detail::OpenFile inside_;
};

}  // namespace reprise::inline REPRISE_ABI

#if !REPRISE_COMPILED
#include <reprise/detail/package/entry_definitions.hpp>
#endif
