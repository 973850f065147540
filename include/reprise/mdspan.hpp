#pragma once

// Tensors to and from `std::mdspan`, `cuda::std::mdspan`, or any type with their interface. This
// header includes none of them.

#include <reprise/detail/base/strides.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI {

/// An mdspan with strides, over a plain pointer to elements that a tensor can hold.
template <class M>
concept MdspanLike =
    Element<typename M::element_type> && M::is_always_strided() && requires(const M& view) {
      { view.data_handle() } -> std::convertible_to<typename M::element_type*>;
      { view.extent(M::rank()) } -> std::same_as<typename M::index_type>;
      { M::static_extent(0) } -> std::same_as<std::size_t>;
    };

/// Views a tensor as an mdspan, for work that is about to be queued on `stream`, or the current
/// one. That work counts as reading if the mdspan's elements are const, else as writing. As with
/// `Tensor::data`, the view owns nothing, and later uses of it are not tracked. Throws
/// `ArgumentError` if its rank, fixed extents, index type or layout do not fit.
template <MdspanLike M, Element T, DeviceTag Tag>
[[nodiscard]] M to_mdspan(const Tensor<T, Tag>& tensor, const OptionalStream<Tag>& stream = {}) {
  using Viewed = typename M::element_type;
  using Index = typename M::index_type;
  static_assert(std::same_as<Viewed, T> || std::same_as<Viewed, const T>,
                "reprise: the mdspan's elements must be the tensor's, with const added or kept");
  const Shape& shape = tensor.shape();
  const auto refuse = [&](const auto&... why) {
    throw ArgumentError(detail::text("cannot view ", dtype_of<T>, shape, " as an mdspan ", why...));
  };
  if (shape.rank() != M::rank()) refuse("of rank ", M::rank());
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (!std::in_range<Index>(shape[axis]) || !std::in_range<Index>(shape.count())) {
      refuse("with so narrow an index type");
    }
    const std::size_t fixed = M::static_extent(axis);
    if (fixed != std::dynamic_extent && std::cmp_not_equal(fixed, shape[axis])) {
      refuse("whose axis ", axis, " is fixed at ", fixed);
    }
  }

  const Tensor<Viewed, Tag> viewed = tensor;
  Viewed* first = stream ? viewed.data(*stream) : viewed.data();
  const M view = [&]<std::size_t... Axis>(std::index_sequence<Axis...>) {
    return M(first, static_cast<Index>(shape[Axis])...);
  }(std::make_index_sequence<M::rank()>{});
  detail::require_row_major(view, shape);
  return view;
}

/// Borrows the memory of `view`, as `Tensor::borrow` does. Throws `ArgumentError` unless it is
/// dense and row-major.
template <DeviceTag Tag = gpu<>, MdspanLike M>
[[nodiscard]] Tensor<typename M::element_type, Tag> from_mdspan(
    const M& view, std::shared_ptr<const void> owner = nullptr) {
  const Shape shape = [&]<std::size_t... Axis>(std::index_sequence<Axis...>) {
    return Shape(
        std::array<std::int64_t, M::rank()>{static_cast<std::int64_t>(view.extent(Axis))...});
  }(std::make_index_sequence<M::rank()>{});
  detail::require_row_major(view, shape);
  return Tensor<typename M::element_type, Tag>::borrow(view.data_handle(), shape, std::move(owner));
}

}  // namespace reprise::inline REPRISE_ABI
