#pragma once

// What a `SavedFile` says of where its data came from, and of what it asks of a GPU.

#include <reprise/detail/base/config.hpp>

#include <cstddef>
#include <cstdint>

namespace reprise::inline REPRISE_ABI {

/// Some of a file's weights and state. Bytes that it holds twice are counted twice.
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

}  // namespace reprise::inline REPRISE_ABI
