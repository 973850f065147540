#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <cstddef>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// Throws `ArgumentError` unless `stride_of(axis)`, in elements, is dense and row-major for
/// `shape`. It ignores the stride of an axis of size 1, and all strides of an empty shape, since
/// libraries put arbitrary values there.
template <class StrideOf>
void require_row_major(const char* what, const Shape& shape, StrideOf stride_of) {
  if (shape.count() == 0) return;
  std::int64_t dense = 1;
  for (std::size_t axis = shape.rank(); axis-- != 0; dense *= shape[axis]) {
    const auto stride = static_cast<std::int64_t>(stride_of(axis));
    if (shape[axis] == 1 || stride == dense) continue;
    throw ArgumentError(text(what, " of shape ", shape, " has stride ", stride, " on axis ", axis,
                             ", not ", dense, "; a tensor is dense and row-major"));
  }
}

template <class Mdspan>
void require_row_major(const Mdspan& view, const Shape& shape) {
  if constexpr (Mdspan::rank() != 0) {  // else there is no `stride` to call
    require_row_major("an mdspan", shape, [&](std::size_t axis) { return view.stride(axis); });
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
