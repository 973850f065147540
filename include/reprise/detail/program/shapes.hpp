#pragma once

// The numbering of the shapes that a signature allows.

#include <reprise/shape.hpp>
#include <reprise/signature.hpp>

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The number of shapes that the signature allows. It saturates instead of overflowing.
inline std::uint64_t shape_count(const Signature& signature) {
  std::uint64_t count = 1;
  for (const Dim& dim : signature.dims) {
    if (__builtin_mul_overflow(count, dim.count(), &count)) {
      return std::numeric_limits<std::uint64_t>::max();
    }
  }
  return count;
}

/// The size of each dimension in shape number `shape`.
inline std::vector<std::int64_t> sizes_at(const Signature& signature, std::uint64_t shape) {
  std::vector<std::int64_t> sizes(signature.dims.size());
  for (std::size_t i = sizes.size(); i-- > 0;) {
    const Dim& dim = signature.dims[i];
    sizes[i] = dim.size_at(shape % dim.count());
    shape /= dim.count();
  }
  return sizes;
}

/// The number of the shape with these sizes, each of which its dimension must
/// allow.
inline std::uint64_t shape_number(const Signature& signature, std::span<const std::int64_t> sizes) {
  std::uint64_t shape = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Dim& dim = signature.dims[i];
    shape = shape * dim.count() + dim.position_of(sizes[i]).value_or(0);
  }
  return shape;
}

inline std::uint64_t opt_shape(const Signature& signature) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(signature.dims.size());
  for (const Dim& dim : signature.dims) sizes.push_back(dim.opt());
  return shape_number(signature, sizes);
}

/// The shape of an input when the dimensions have these sizes.
inline Shape input_shape(const Parameter& input, std::span<const std::int64_t> sizes) {
  std::array<std::int64_t, Shape::max_rank> extents{};
  for (std::size_t i = 0; i < input.shape.size(); ++i) {
    const Axis& axis = input.shape[i];
    extents.at(i) = axis.dim ? sizes[*axis.dim] : axis.max;
  }
  return Shape(std::span(extents).first(input.shape.size()));
}

}  // namespace reprise::inline REPRISE_ABI::detail
