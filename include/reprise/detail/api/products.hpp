#pragma once

// What the matrix products of blas.hpp share.

#include <reprise/detail/api/elementwise.hpp>
#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/cublas.hpp>
#endif

namespace reprise::inline REPRISE_ABI::detail {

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

/// Describes a matrix product. Returns nothing if the output is empty or the inner size is 0.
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

}  // namespace reprise::inline REPRISE_ABI::detail
