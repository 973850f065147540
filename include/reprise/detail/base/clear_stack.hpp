#pragma once

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstddef>
#include <cstring>

namespace reprise::inline REPRISE_ABI::detail {

/// Zeroes the stack below the caller. Whatever is left there ends up in the padding of kernels'
/// parameters, where it could pass for a pointer, and would be saved.
[[gnu::noinline]] inline void clear_stack() {
  std::array<std::byte, std::size_t{16} << 10> below;  // NOLINT(*-member-init): set next
  explicit_bzero(below.data(), below.size());
}

}  // namespace reprise::inline REPRISE_ABI::detail
