#pragma once

// What the operators of ops.hpp share.

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/launch.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

template <class T>
using Plain = std::remove_const_t<T>;

template <class U, class T>
concept SameElement = std::same_as<Plain<U>, Plain<T>>;

/// The tag of a result: the more specific of its operands' tags, so `gpu<0>` rather than `gpu<>`.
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
  return reinterpret_cast<Canonical<T>*>(view.use(view.current_stream(), Access::definite_write));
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
  const PendingWrite pending = Inside::of(out).pending_write();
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
  const PendingWrite pending = Inside::of(out).pending_write();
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

}  // namespace reprise::inline REPRISE_ABI::detail
