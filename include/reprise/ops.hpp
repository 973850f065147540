#pragma once

// Element-wise kernels, on the current stream of their tensors' device. `gpu` tags need nvcc.
//
// Two tensors have one shape, or one of them has rank 0; either side may also be a host value.
// Integers wrap on overflow, and give 0 when divided by 0.

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/launch.hpp>
#include <reprise/random.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <type_traits>

namespace reprise {
namespace detail {

template <class T>
using Plain = std::remove_const_t<T>;

template <class U, class T>
concept SameElement = std::same_as<Plain<U>, Plain<T>>;

/// The tag of a result: the more exact of its operands'.
template <class A, class B>
using Narrower = std::conditional_t<A::ordinal == any_ordinal, B, A>;

// The built-in functors are instantiated for canonical types only.

template <class T, class Tag>
const Canonical<Plain<T>>* reading(const Tensor<T, Tag>& tensor) {
  const auto& view = Inside::of(tensor);
  return reinterpret_cast<const Canonical<Plain<T>>*>(
      view.use(view.current_stream(), Access::read));
}

template <class T, class Tag>
Canonical<T>* writing(const Tensor<T, Tag>& tensor) {
  const auto& view = Inside::of(tensor);
  return reinterpret_cast<Canonical<T>*>(view.use(view.current_stream(), Access::store));
}

template <Backend B>
void require_same_device(const char* operation, const View<B>& a, const View<B>& b) {
  if (a.device() != b.device()) {
    throw ArgumentError(text("cannot ", operation, " tensors on ", B::name, ':', a.device(),
                             " and ", B::name, ':', b.device(),
                             "; copy one to the other's device"));
  }
}

template <Backend B>
const Shape& result_shape(const char* operation, const View<B>& a, const View<B>& b) {
  require_same_device(operation, a, b);
  if (a.shape == b.shape || b.shape.rank() == 0) return a.shape;
  if (a.shape.rank() == 0) return b.shape;
  throw ArgumentError(text("cannot ", operation, ' ', a.type(), " and ", b.type(),
                           ": the shapes must be equal, or one of rank 0"));
}

template <class Op, class T, class Tag, class A, class B>
void apply(const Tensor<T, Tag>& out, const A& a, const B& b) {
  const Binary<Op, Canonical<T>> functor{writing(out), reading(a), reading(b),
                                         a.shape().rank() != 0, b.shape().rank() != 0};
  for_each_index<Tag>(out.size(), functor, out.device());
}

template <class Op, class T, class Tag, class U, class Other>
auto combine(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) {
  require_may_match<Tag, Other>();
  const Shape& shape = result_shape(Op::name, Inside::of(a), Inside::of(b));
  auto out = empty<Plain<T>, Narrower<Tag, Other>>(shape, a.device().index());
  apply<Op>(out, a, b);
  return out;
}

template <class Op, class T, class Tag, class U, class Other>
void update(const Tensor<T, Tag>& a, const Tensor<U, Other>& b) {
  require_may_match<Tag, Other>();
  const auto& target = Inside::of(a);
  const auto& other = Inside::of(b);
  if (result_shape(Op::name, target, other) != a.shape()) {
    throw ArgumentError(text("cannot ", Op::name, ' ', other.type(), " into ", target.type()));
  }
  if (target.range().overlaps(other.range()) && target.range() != other.range()) {
    throw ArgumentError(text("cannot ", Op::name,
                             " in place with an operand that partly overlaps "
                             "the target; copy it first"));
  }
  apply<Op>(a, a, b);
}

template <class Op, class T, class Tag, class In>
Tensor<T, Tag> apply_value(const Tensor<T, Tag>& out, const In& in, T value) {
  const WithValue<Op, Canonical<T>> functor{writing(out), reading(in), {value}};
  for_each_index<Tag>(out.size(), functor, out.device());
  return out;
}

template <class T, class Tag>
Tensor<Plain<T>, Tag> empty_like(const Tensor<T, Tag>& tensor) {
  return empty<Plain<T>, Tag>(tensor.shape(), tensor.device());
}

template <template <class> class Functor, class T, class Tag>
Tensor<T, Tag> random(const Shape& shape, Device<Tag> device) {
  auto out = empty<T, Tag>(shape, device);
  const Draw numbers = draw(1, Inside::of(out).current_stream());
  for_each_index<Tag>(out.size(), Functor<T>{out.data(), numbers}, device);
  return out;
}

}  // namespace detail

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

/// Each element, or 0 if it is negative.
template <detail::Ordered T, DeviceTag Tag>
[[nodiscard]] Tensor<std::remove_const_t<T>, Tag> relu(const Tensor<T, Tag>& in) {
  auto out = detail::empty_like(in);
  using Functor = detail::Relu<detail::Canonical<detail::Plain<T>>>;
  for_each_index<Tag>(out.size(), Functor{detail::writing(out), detail::reading(in)}, out.device());
  return out;
}

/// Random numbers in [0, 1). Element `i` depends only on the seed, on how many tensors have been
/// drawn since it was set, and on `i`; it is the same on every device.
template <FloatElement T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> uniform(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  return detail::random<detail::Uniform, T, Tag>(shape, device);
}

/// Random numbers with mean 0 and variance 1. As `uniform`, but the tags may round differently.
template <FloatElement T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> normal(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  return detail::random<detail::Normal, T, Tag>(shape, device);
}

}  // namespace reprise
