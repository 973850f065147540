#pragma once

// Matrix products, on the current stream of their tensors' device: cuBLAS on a GPU (link
// reprise::blas), a plain loop on `cpu`. Sums are in float, or double for doubles; never TF32.

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/ops.hpp>
#include <reprise/tensor.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/cublas.hpp>
#endif

#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace reprise {
namespace detail {

template <std::derived_from<CpuBackend> B, class T>
void multiply(StreamState<B>& stream, const Product<T>& product, std::int64_t rows) {
  IndexLauncher<B>::run(stream, rows * product.columns, product);
}

/// Whether the product and the bias were queued as one kernel.
template <std::derived_from<CpuBackend> B, class T>
bool multiply_and_add(StreamState<B>& /*stream*/, const Product<T>& /*product*/, const T* /*bias*/,
                      std::int64_t /*rows*/) {
  return false;
}

#if REPRISE_WITH_CUDA
template <class T>
void multiply(StreamState<CudaBackend>& stream, const Product<T>& product, std::int64_t rows) {
  const CudaBackend::OnDevice on(stream.device());
  const auto workspace = allocate(cuda::Cublas::workspace_bytes, stream);
  cuda::Cublas().multiply(product, rows, workspace->data(), stream.handle());
}

template <class T>
bool multiply_and_add(StreamState<CudaBackend>& stream, const Product<T>& product, const T* bias,
                      std::int64_t rows) {
  const CudaBackend::OnDevice on(stream.device());
  const auto workspace = allocate(cuda::Cublas::workspace_bytes, stream);
  return cuda::Cublas().multiply_and_add(product, bias, rows, workspace->data(), stream.handle());
}
#endif

/// The shape of `a * b`, with `b` transposed if `b_inner` is 1.
template <Backend B>
Shape product_shape(const View<B>& a, const View<B>& b, std::size_t b_inner) {
  require_same_device("multiply", a, b);
  if (a.shape.rank() == 0 || b.shape.rank() != 2 ||
      a.shape[a.shape.rank() - 1] != b.shape[b_inner]) {
    throw ArgumentError(text("cannot multiply ", a.type(), " by ", b.type(), ": ",
                             b_inner == 0 ? "matmul takes [..., k] and [k, n]"
                                          : "linear takes [..., k] and a weight of [n, k]"));
  }
  return a.shape.with(a.shape.rank() - 1, b.shape[1 - b_inner]);
}

/// Nothing if there are no terms to sum.
template <class T, class Tag, class A, class B>
std::optional<Product<T>> product_of(const Tensor<T, Tag>& out, const A& a, const B& b,
                                     std::size_t b_inner, bool accumulate) {
  const std::int64_t inner = b.shape()[b_inner];
  const std::int64_t columns = b.shape()[1 - b_inner];
  if (inner == 0 || out.size() == 0) return std::nullopt;
  return Product<T>{out.data(), reading(a), reading(b), inner, columns, b_inner == 1, accumulate};
}

template <class T, class Tag, class A, class B>
Tensor<T, Tag> product_into(Tensor<T, Tag> out, const A& a, const B& b, std::size_t b_inner,
                            bool accumulate) {
  auto& stream = Inside::of(out).current_stream();
  if (const auto product = product_of(out, a, b, b_inner, accumulate)) {
    multiply(stream, *product, out.size() / product->columns);
  } else if (!accumulate) {
    Inside::of(out).fill(bytes_of(T(0)), stream);
  }
  return out;
}

template <class T, class Tag, class U, class Other>
auto empty_product(const Tensor<T, Tag>& a, const Tensor<U, Other>& b, std::size_t b_inner) {
  require_may_match<Tag, Other>();
  return empty<Plain<T>, Narrower<Tag, Other>>(product_shape(Inside::of(a), Inside::of(b), b_inner),
                                               a.device().index());
}

}  // namespace detail

/// `[..., k]` times `[k, n]` gives `[..., n]`.
template <FloatElement T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other>
[[nodiscard]] auto matmul(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) {
  return detail::product_into(detail::empty_product(a, b, 0), a, b, 0, false);
}

/// `[..., k]` times the transpose of a weight of `[n, k]` gives `[..., n]`.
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

}  // namespace reprise
