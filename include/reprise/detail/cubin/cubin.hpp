#pragma once

// What a cubin defines: its kernels and its variables.

#include <reprise/detail/cubin/elf.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Throws `FormatError` unless every header, section and name lies within the image. The driver
/// takes an image with no length, so it cannot check that itself.
inline void check_cubin(std::span<const std::byte> image) { static_cast<void>(elf::Image(image)); }

/// Whether the image defines a kernel with this mangled name.
inline bool cubin_has_kernel(std::span<const std::byte> image, std::string_view name) {
  const elf::Image cubin(image);
  const auto is_the_kernel = [&](const elf::Image::Definition& definition) {
    return elf::is_kernel(definition.symbol) && cubin.name(definition.symbol) == name;
  };
  return std::any_of(cubin.definitions().begin(), cubin.definitions().end(), is_the_kernel);
}

/// Whether the image refers to the device's `malloc` or to an allocating `operator new`.
inline bool cubin_uses_heap(std::span<const std::byte> image) {
  const elf::Image cubin(image);
  return std::ranges::any_of(cubin.symbols(), [&](const elf::Image::Definition& each) {
    if (each.type() != elf::function) return false;
    const std::string_view name = cubin.name(each.symbol);
    // Placement `new`, whose second parameter is a `void*`, allocates nothing.
    const bool is_new = name.starts_with("_Znwm") || name.starts_with("_Znam");
    return (is_new && name.substr(5) != "Pv") || name == "malloc" ||
           name.starts_with("__nv_aligned_device_malloc");
  });
}

/// A `__device__` or `__constant__` variable, as its image defines it.
struct CubinVariable {
  std::string name;
  std::uint64_t bytes = 0;
  std::span<const std::byte> initial;  ///< Part of the image. Empty means zeros.
  /// The offsets, ascending, at which the driver writes addresses over `initial` as it loads.
  std::vector<std::uint64_t> relocated_at;
  bool constant = false;  ///< Whether it is `__constant__`.
  /// Whether it is data that no program writes, such as a format string or a vtable.
  bool compiler_made = false;
  /// Whether the driver writes the address of a function into it.
  bool holds_code_address = false;
};

namespace elf {

inline bool is_compiler_made(std::string_view name) {
  // `_ZT` starts the names of vtables and type information.
  for (const char* prefix : {"$str", "__cudart_", "__unnamed_", "_ZT", "_$_str", "__const_$_"}) {
    if (name.starts_with(prefix)) return true;
  }
  // A constant that belongs to a function has that function's name and a number, as in `make$2`.
  const std::size_t last = name.find_last_not_of("0123456789");
  return last != std::string_view::npos && last + 1 < name.size() && name[last] == '$';
}

inline CubinVariable describe_variable(const Image& cubin, const Image::Definition& definition) {
  const Symbol& symbol = definition.symbol;
  const Section& home = cubin.section(definition.section);
  CubinVariable variable;
  variable.name = cubin.name(symbol);
  variable.bytes = symbol.bytes;
  if (has_contents(home))
    variable.initial = cubin.contents(home).subspan(symbol.value, symbol.bytes);
  variable.constant = cubin.start_of_name(home) == ".nv.constant3";
  variable.compiler_made = is_compiler_made(variable.name);
  for (const auto& [offset, target] : cubin.relocations_in(definition)) {
    if (variable.relocated_at.empty() || variable.relocated_at.back() != offset) {
      variable.relocated_at.push_back(offset);
    }
    variable.holds_code_address |= cubin.is_code(cubin.symbols()[target]);
  }
  return variable;
}

}  // namespace elf

/// The image's variables, in the order of its symbols. Those that the compiler made, such as the
/// format strings of `printf`, are among them.
inline std::vector<CubinVariable> cubin_variables(std::span<const std::byte> image) {
  const elf::Image cubin(image);
  std::vector<CubinVariable> variables;
  for (const elf::Image::Definition& each : cubin.definitions()) {
    if (cubin.is_variable(each)) variables.push_back(elf::describe_variable(cubin, each));
  }
  return variables;
}

}  // namespace reprise::inline REPRISE_ABI::detail
