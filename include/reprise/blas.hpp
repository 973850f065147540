#pragma once

// Matrix products, on the current stream of their tensors' device: cuBLAS on a GPU (link
// reprise::blas), a plain loop on `cpu`. Sums are in float, or double for doubles; never TF32.
// Shapes that do not fit, or tensors on different devices, throw `ArgumentError`.

#include <reprise/detail/api/products.hpp>
#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/ops.hpp>
#include <reprise/tensor.hpp>

#include <utility>

namespace reprise::inline REPRISE_ABI {

/// Multiplies `a` of `[..., k]` by `b` of `[k, n]`, and returns a new tensor of `[..., n]`.
template <FloatElement T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other>
[[nodiscard]] auto matmul(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) {
  return detail::product_into(detail::empty_product(a, b, 0), a, b, 0, false);
}

/// Multiplies `input` of `[..., k]` by the transpose of `weight` of `[n, k]`, and returns a new
/// tensor of `[..., n]`.
template <FloatElement T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other>
[[nodiscard]] auto linear(const Tensor<T, Tag>& input, const Tensor<U, Other>& weight) {
  return detail::product_into(detail::empty_product(input, weight, 1), input, weight, 1, false);
}

/// The same, plus a bias of `[n]` on each row. `gpu` tags need nvcc for this one.
template <FloatElement T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other,
          detail::SameElement<T> V>
[[nodiscard]] auto linear(const Tensor<T, Tag>& input, const Tensor<U, Other>& weight,
                          const Tensor<V, Other>& bias) {
  auto out = detail::empty_product(input, weight, 1);
  detail::require_same_device("add", detail::Inside::of(out), detail::Inside::of(bias));
  if (bias.shape() != Shape{weight.shape()[0]}) {
    throw ArgumentError(detail::text("a weight of ", weight.shape(), " needs a bias of [",
                                     weight.shape()[0], "], not ", bias.shape()));
  }
  const auto product = detail::product_of(out, input, weight, 1, false);
  if (product && detail::multiply_and_add(detail::Inside::of(out).current_stream(), *product,
                                          detail::reading(bias), out.size() / bias.size()))
    return out;
  const detail::Tile<detail::Plain<T>> tile{out.data(), detail::reading(bias), bias.size()};
  for_each_index<Tag>(out.size(), tile, out.device().index());
  return detail::product_into(std::move(out), input, weight, 1, true);
}

}  // namespace reprise::inline REPRISE_ABI
