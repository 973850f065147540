#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace reprise::command {

/// A tensor on the host: row-major and little-endian, as on a device.
struct Array {
  DType dtype = DType::uint8;
  Shape shape;
  detail::Bytes bytes;
};

using NamedArrays = std::map<std::string, Array>;

/// Says which arrays of a file to read, by their names.
using Wanted = std::function<bool(const std::string&)>;

/// NumPy takes any byte but 0 as true; C++ only 1.
inline void normalise_booleans(Array& array) {
  if (array.dtype != DType::boolean) return;
  for (std::byte& value : array.bytes) value = std::min(value, std::byte{1});
}

}  // namespace reprise::command
