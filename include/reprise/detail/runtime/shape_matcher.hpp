#pragma once

#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/runtime/argument_checks.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Learns the size of each dimension from the inputs' shapes.
class ShapeMatcher {
 public:
  explicit ShapeMatcher(const Signature& signature)
      : signature_(signature), learnt_(signature.dims.size()) {
    for (Learnt& dim : learnt_) dim = {unknown, 0};
  }

  [[gnu::always_inline]] void match(const Parameter& input, const Shape& shape) {
    if (shape.rank() != input.shape.size()) refuse(input, shape);
    const std::int64_t* size = shape.begin();
    for (const Axis& axis : input.shape) {
      if (!axis.dim) {
        if (*size != axis.max) refuse(input, shape);
      } else if (Learnt& dim = learnt_[*axis.dim]; dim.size != *size) {
        const auto position = signature_.dims[*axis.dim].position_of(*size);
        if (dim.size != unknown || !position) refuse(input, shape, &*axis.dim);
        dim = {*size, *position};
      }
      ++size;
    }
  }

  /// The `shape_number` of the sizes, once every input has matched. It skips the first dimension's
  /// `count()`, which costs a division.
  [[nodiscard]] std::uint64_t number() const {
    std::uint64_t shape = 0;
    for (std::size_t i = 0; i < learnt_.size(); ++i)
      shape = (i == 0 ? 0 : shape * signature_.dims[i].count()) + learnt_[i].position;
    return shape;
  }

 private:
  static constexpr std::int64_t unknown = -1;

  struct Learnt {
    std::int64_t size;
    std::uint64_t position;
  };

  [[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parameter& input, const Shape& shape,
                                                     const std::size_t* dim = nullptr) const {
    std::string more;
    if (dim != nullptr) {
      const Dim& broken = signature_.dims[*dim];
      more = learnt_[*dim].size == unknown
                 ? text(" with ", broken)
                 : text(" with ", broken.name(), " = ", learnt_[*dim].size, ", as given before");
    }
    refuse_call(signature_, "argument '", input.name, "' has shape ", shape, ", but must be ",
                signature_.type_of(input), more);
  }

  const Signature& signature_;
  SmallVector<Learnt, 8> learnt_;
};

/// The number of the shape whose tensor inputs, in order, have these shapes.
inline std::uint64_t check_shapes(const Signature& signature, std::span<const Shape> shapes) {
  const auto tensors = std::ranges::count(signature.inputs, false, &Parameter::scalar);
  if (std::cmp_not_equal(tensors, shapes.size())) {
    refuse_call(signature, "got ", counted(shapes.size(), "shape"), " for ",
                counted(static_cast<std::uint64_t>(tensors), "tensor input"));
  }
  ShapeMatcher matcher(signature);
  auto shape = shapes.begin();
  for (const Parameter& input : signature.inputs) {
    if (!input.scalar) matcher.match(input, *shape++);
  }
  return matcher.number();
}

}  // namespace reprise::inline REPRISE_ABI::detail
