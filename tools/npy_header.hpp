#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

#include "npy.hpp"

namespace reprise::command {

/// What precedes the array's bytes in a .npy file of version 1.0.
inline std::string npy_header(const Array& array) {
  std::string header =
      detail::text("{'descr': '", size_of(array.dtype) == 1 ? '|' : '<',
                   npy::type_codes[static_cast<std::size_t>(array.dtype)],
                   "', 'fortran_order': False, 'shape': (",
                   detail::join(array.shape, [](std::int64_t size) { return size; }),
                   array.shape.rank() == 1 ? "," : "", "), }");
  // Padding starts the data at a multiple of 64 bytes.
  constexpr std::size_t before = npy::magic.size() + 4;
  const std::size_t length = detail::round_up(before + header.size() + 1, 64) - before;
  header.resize(length - 1, ' ');
  return detail::text(npy::magic, '\1', '\0', static_cast<char>(length % 256),
                      static_cast<char>(length / 256), header, '\n');
}

}  // namespace reprise::command
