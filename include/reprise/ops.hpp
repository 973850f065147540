#pragma once

// Element-wise kernels, on the current stream of their tensors' device. `gpu` tags need nvcc.
//
// `+`, `-`, `*`, `/` and their assigning forms take two tensors of one shape, or one of rank 0;
// either side may also be a host value. Other shapes, or tensors on different devices, throw
// `ArgumentError`. Integers wrap on overflow, and give 0 when divided by 0.

#include <reprise/detail/api/elementwise.hpp>
#include <reprise/detail/backend/functors.hpp>
#include <reprise/launch.hpp>
#include <reprise/random.hpp>
#include <reprise/tensor.hpp>

#include <type_traits>

namespace reprise::inline REPRISE_ABI {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are operators and types
#define REPRISE_DETAIL_OPERATOR(symbol, assign, Op, ValueFirst)                            \
  template <detail::Numeric T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other>   \
  [[nodiscard]] auto operator symbol(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) { \
    return detail::combine<Op>(a, b);                                                      \
  }                                                                                        \
  template <detail::Numeric T, DeviceTag Tag>                                              \
  [[nodiscard]] auto operator symbol(const Tensor<T, Tag>& a, detail::Plain<T> b) {        \
    return detail::apply_value<Op>(detail::empty_like(a), a, b);                           \
  }                                                                                        \
  template <detail::Numeric T, DeviceTag Tag>                                              \
  [[nodiscard]] auto operator symbol(detail::Plain<T> a, const Tensor<T, Tag>& b) {        \
    return detail::apply_value<ValueFirst>(detail::empty_like(b), b, a);                   \
  }                                                                                        \
  template <detail::Numeric T, DeviceTag Tag, detail::SameElement<T> U, DeviceTag Other>   \
    requires(!std::is_const_v<T>)                                                          \
  Tensor<T, Tag> operator assign(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) {     \
    detail::update<Op>(a, b);                                                              \
    return a;                                                                              \
  }                                                                                        \
  template <detail::Numeric T, DeviceTag Tag>                                              \
    requires(!std::is_const_v<T>)                                                          \
  Tensor<T, Tag> operator assign(const Tensor<T, Tag>& a, detail::Plain<T> b) {            \
    return detail::apply_value<Op>(a, a, b);                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

REPRISE_DETAIL_OPERATOR(+, +=, detail::Add, detail::Add)
REPRISE_DETAIL_OPERATOR(-, -=, detail::Subtract, detail::Reversed<detail::Subtract>)
REPRISE_DETAIL_OPERATOR(*, *=, detail::Multiply, detail::Multiply)
REPRISE_DETAIL_OPERATOR(/, /=, detail::Divide, detail::Reversed<detail::Divide>)

#undef REPRISE_DETAIL_OPERATOR

/// Returns a new tensor in which each negative element is replaced by 0.
template <detail::Ordered T, DeviceTag Tag>
[[nodiscard]] Tensor<std::remove_const_t<T>, Tag> relu(const Tensor<T, Tag>& in) {
  auto out = detail::empty_like(in);
  using Functor = detail::Relu<detail::Canonical<detail::Plain<T>>>;
  for_each_index<Tag>(out.size(), Functor{detail::writing(out), detail::reading(in)}, out.device());
  return out;
}

/// Returns a tensor of random numbers in [0, 1). Element `i` depends only on the seed, on how many
/// tensors have been drawn since it was set, and on `i`; it is the same on every device.
template <FloatElement T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> uniform(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  return detail::random<detail::Uniform, T, Tag>(shape, device);
}

/// Returns a tensor of normal random numbers with mean 0 and variance 1. They repeat as those of
/// `uniform` do, but `cpu` and `gpu` may round them differently.
template <FloatElement T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> normal(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  return detail::random<detail::Normal, T, Tag>(shape, device);
}

}  // namespace reprise::inline REPRISE_ABI
