#pragma once

// Kernels as a file holds them.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace reprise::detail {

/// A cubin.
struct Module {
  std::shared_ptr<const Bytes> image;
  bool operator==(const Module& other) const { return *image == *other.image; }
};

/// A kernel is identified by its module and its name: two modules may use one name for different
/// code.
struct Kernel {
  /// An index into `Code::modules`. A `cpu` kernel has none: the loading program must register it.
  std::optional<std::uint32_t> module;
  std::string name;
  std::vector<Attribute> attributes{};
  bool operator==(const Kernel&) const = default;
};

struct Code {
  std::vector<Module> modules;
  std::vector<Kernel> kernels;
  bool operator==(const Code&) const = default;
};

/// A `__device__` or `__constant__` variable, where it lies in this process.
struct LiveVariable {
  std::uint32_t module = 0;  ///< An index into `Code::modules`.
  std::string name;
  Range range{};
  bool changed = false;  ///< Its contents differ from the initial ones in the cubin.
  bool linked = false;   ///< The driver writes addresses into it as the module loads.
};

/// Kernels that are ready to be written, and the variables of their modules.
struct SavedCode {
  Code code;
  std::vector<LiveVariable> variables{};
};

/// A back end's handle to a module that is loaded.
using ModuleHandle = void*;

/// Handles for `Code::kernels` and `Code::modules`, valid while `owner` lives.
struct LoadedCode {
  std::vector<KernelHandle> kernels;
  std::vector<ModuleHandle> modules{};
  std::shared_ptr<void> owner{};
};

}  // namespace reprise::detail
