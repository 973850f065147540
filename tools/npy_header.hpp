#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>

#include <cstddef>
#include <cstdint>
#include <string>

#include "npy.hpp"

namespace reprise::command {

/// An element type as the header's Python gives it.
inline std::string npy_type(DType dtype) {
  if (is_storage_only(dtype)) return detail::text("[('", dtype, "', '|u1')]");
  return detail::text('\'', size_of(dtype) == 1 ? '|' : '<',
                      npy::type_codes.at(static_cast<std::size_t>(dtype)), '\'');
}

/// What precedes the array's bytes in a .npy file of version 1.0.
inline std::string npy_header(const Array& array) {
  std::string header =
      detail::text("{'descr': ", npy_type(array.dtype), ", 'fortran_order': False, 'shape': (",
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
