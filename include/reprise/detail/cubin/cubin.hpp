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

namespace reprise::detail {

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

/// A `__device__` or `__constant__` variable, as its image defines it.
struct CubinVariable {
  std::string name;
  std::uint64_t bytes = 0;
  std::span<const std::byte> initial;  ///< Part of the image. Empty means zeros.
  /// The offsets, ascending, at which the driver writes addresses over `initial` as it loads.
  std::vector<std::uint64_t> relocated_at;
};

/// The image's variables, in the order of its symbols. Those that the compiler made, such as the
/// format strings of `printf`, are among them.
inline std::vector<CubinVariable> cubin_variables(std::span<const std::byte> image) {
  const elf::Image cubin(image);
  std::vector<CubinVariable> variables;
  for (const elf::Image::Definition& definition : cubin.definitions()) {
    if (!cubin.is_variable(definition)) continue;
    const elf::Symbol& symbol = definition.symbol;
    const auto home = cubin.contents(cubin.section(definition.section));
    variables.push_back({std::string(cubin.name(symbol)), symbol.bytes,
                         home.empty() ? home : home.subspan(symbol.value, symbol.bytes),
                         cubin.relocated_at(definition)});
  }
  return variables;
}

}  // namespace reprise::detail
