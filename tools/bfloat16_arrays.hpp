#pragma once

// NumPy has no bfloat16, so in files float32 stands in for it.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/dtype.hpp>

#include <cstddef>
#include <utility>

#include "npy.hpp"

namespace reprise::command {

/// Converts the elements if they are of type `From`.
template <class From, class To>
Array converted(Array array) {
  if (array.dtype != dtype_of<From>) return array;
  const auto count = static_cast<std::size_t>(array.shape.count());
  detail::Bytes bytes(count * sizeof(To));
  for (std::size_t i = 0; i < count; ++i) {
    const To value = detail::read_at<From>(array.bytes, i * sizeof(From));
    detail::write_at(bytes, i * sizeof(To), value);
  }
  return {dtype_of<To>, array.shape, std::move(bytes)};
}

}  // namespace reprise::command
