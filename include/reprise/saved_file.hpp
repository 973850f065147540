#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>
#include <reprise/signature.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise {

/// A named tensor in a saved file.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  Shape shape{};
  bool operator==(const TensorInfo&) const = default;
};

/// Some of a file's weights and state. Bytes that two buffers share are counted in both.
struct MemoryTotal {
  std::size_t buffers = 0;
  std::uint64_t bytes = 0;
  bool operator==(const MemoryTotal&) const = default;
};

/// Whose values the inputs of a file's sample are.
enum class SampleValues : std::uint8_t {
  none,       ///< The file has no sample.
  generated,  ///< reprise made them all up.
  given,      ///< Some are the author's own, saved with `SaveOptions::given_sample`.
};

/// Where the data in a file came from. Scratch is not counted, since a file holds none of its data.
struct FileContents {
  /// What the author declared, and the tensors and module variables that the function uses.
  MemoryTotal declared{};
  /// What a CUDA library allocated, such as cuFFT's tables.
  MemoryTotal library{};
  /// What was saved with `SaveOptions::undeclared_memory`. It may hold any data of the author's.
  MemoryTotal undeclared{};
  SampleValues sample = SampleValues::none;
  bool operator==(const FileContents&) const = default;
};

/// What a file asks of a GPU besides its architecture. Each is 0 if the file asks for nothing.
struct DeviceRequirements {
  /// Those of the GPU that saved it. Fewer need `LoadOptions::fewer_multiprocessors`.
  std::uint32_t multiprocessors = 0;
  std::uint64_t stack_bytes = 0;  ///< `load` raises `cudaLimitStackSize` to this.
  std::uint64_t heap_bytes = 0;   ///< `load` raises `cudaLimitMallocHeapSize` to this.
  bool operator==(const DeviceRequirements&) const = default;
};

namespace detail {

inline std::optional<FileContents> recorded_contents(const Package& package) {
  if (!package.context) return std::nullopt;
  const SavedContext& context = *package.context;
  FileContents contents;
  std::vector<MemoryTotal*> totals(package.buffers.size(), &contents.declared);
  for (const std::uint32_t i : context.library_buffers) totals[i] = &contents.library;
  for (const std::uint32_t i : context.undeclared_buffers) totals[i] = &contents.undeclared;
  for (std::size_t i = 0; i < totals.size(); ++i) {
    if (package.buffers[i].role == Role::scratch) continue;
    ++totals[i]->buffers;
    totals[i]->bytes += package.buffers[i].bytes();
  }
  if (package.only_function().sample)
    contents.sample = context.given_sample ? SampleValues::given : SampleValues::generated;
  return contents;
}

inline std::optional<DeviceRequirements> recorded_requirements(const Package& package) {
  if (!package.context) return std::nullopt;
  const SavedContext& context = *package.context;
  return DeviceRequirements{context.multiprocessors, context.limits.stack_bytes,
                            context.limits.heap_bytes};
}

}  // namespace detail

/// Describes a file that `Executable::save` wrote, without loading it. Opening one needs no device
/// and runs no code from it. Copies share the open file. If that is rewritten in place meanwhile,
/// loading gives the contents that were opened or throws `FormatError`.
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

  /// The names, types and shapes of the inputs and outputs.
  [[nodiscard]] const Signature& signature() const noexcept { return function().signature; }

  /// The metadata that `compile` or `adopt` was given.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const noexcept {
    return package().metadata;
  }

  /// The named weights, in the order in which they were declared.
  [[nodiscard]] std::vector<TensorInfo> weights() const { return named(detail::Role::weight); }

  /// The named state.
  [[nodiscard]] std::vector<TensorInfo> state() const { return named(detail::Role::state); }

  /// How much of the author's data the file holds, and on what grounds. Empty for a file of release
  /// 0.1, which did not record this.
  [[nodiscard]] std::optional<FileContents> contents() const {
    return detail::recorded_contents(package());
  }

  /// What the file asks of a GPU. Empty for a file of release 0.1, which did not record this.
  [[nodiscard]] std::optional<DeviceRequirements> requirements() const {
    return detail::recorded_requirements(package());
  }

  /// The safetensors file that holds the weights. Empty if they are in this one.
  [[nodiscard]] std::filesystem::path weights_path() const {
    return detail::weights_path_of(*inside_);
  }

  /// The outputs' shapes for tensor inputs of these shapes. Throws `ArgumentError`, as a call
  /// would, for shapes that the signature does not allow.
  [[nodiscard]] std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const {
    return detail::plan_for(*inside_, inputs).outputs;
  }

  /// Whether a call with tensor inputs of these shapes draws from the device's generator.
  [[nodiscard]] bool draws_random_numbers(const std::vector<Shape>& inputs) const {
    return detail::plan_for(*inside_, inputs).draws != 0;
  }

  /// Whether it holds the call that `Executable::verify` repeats.
  [[nodiscard]] bool has_sample() const noexcept { return function().sample.has_value(); }

  /// The sample's elements for input number `input`, repeated or cut to fill `shape`. Throws
  /// `ArgumentError` if there is no sample, or no such input.
  [[nodiscard]] std::vector<std::byte> sample_input(std::size_t input, const Shape& shape) const {
    if (!has_sample() || input >= signature().inputs.size())
      throw ArgumentError(detail::text("the file has no sample for input ", input));
    const auto count = static_cast<std::size_t>(shape.count());
    return detail::repeated(function().sample->inputs[input],
                            count * size_of(signature().inputs[input].dtype));
  }

 private:
  friend detail::Inside;

  [[nodiscard]] const detail::Package& package() const noexcept {
    return detail::package_of(*inside_);
  }
  [[nodiscard]] const detail::Function& function() const noexcept {
    return package().only_function();
  }

  [[nodiscard]] std::vector<TensorInfo> named(detail::Role role) const {
    std::vector<TensorInfo> tensors;
    for (const detail::Buffer& buffer : package().buffers) {
      if (buffer.role == role && !buffer.name.empty())
        tensors.push_back({buffer.name, buffer.dtype, buffer.shape});
    }
    return tensors;
  }

  std::shared_ptr<const detail::FileReader> inside_;
};

}  // namespace reprise

#if !REPRISE_COMPILED
#include <reprise/detail/package/entry_definitions.hpp>
#endif
