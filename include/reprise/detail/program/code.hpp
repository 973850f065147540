#pragma once

// Kernels as a file holds them.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/graph.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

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

/// The limits of a context that kernels depend on. Each is 0 where CUDA's default will do.
struct DeviceLimits {
  std::uint64_t stack_bytes = 0;  ///< For each thread.
  std::uint64_t heap_bytes = 0;   ///< For `malloc` in kernels.

  bool operator==(const DeviceLimits&) const = default;
};

/// A `__device__` or `__constant__` variable that some kernels can reach by its name.
struct NamedVariable {
  std::string name;
  Range range{};
  bool constant = false;
  /// It is `undeclared` if the code leaves open whether only other kernels read it.
  Origin origin = Origin::declared;
};

struct NamedVariables {
  std::vector<NamedVariable> variables{};
  bool complete = true;  ///< False if the code of some kernel is not known.
};

/// A `__device__` or `__constant__` variable, where it lies in this process.
struct LiveVariable {
  std::uint32_t module = 0;  ///< An index into `Code::modules`.
  std::string name;
  Range range{};
  bool changed = false;  ///< Its contents may differ from those that loading the cubin gives it.
  bool holds_code_address = false;  ///< The driver writes a function's address into it.
  bool reached = false;             ///< The kernels may reach it by its name.
};

/// Kernels that are ready to be written, and the variables of their modules.
struct SavedCode {
  Code code;
  std::vector<LiveVariable> variables{};
  DeviceLimits limits{};
};

/// A back end's handle to a module that is loaded.
using ModuleHandle = void*;

/// Handles for `Code::kernels` and `Code::modules`, valid while `owner` lives.
struct LoadedCode {
  std::vector<KernelHandle> kernels;
  std::vector<ModuleHandle> modules{};
  std::shared_ptr<void> owner{};
};

}  // namespace reprise::inline REPRISE_ABI::detail
