#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/runtime/arguments.hpp>
#include <reprise/outputs.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

namespace reprise {
namespace detail {

/// `Value` is a reference for an lvalue, so naming a tensor copies nothing.
template <class Value>
struct Named {
  std::string_view name;
  Value value;
};

struct Name {
  std::string_view name;

  template <class Value>
  Named<Value> operator=(Value&& value) const {  // NOLINT(*-unconventional-assign-operator)
    return {name, std::forward<Value>(value)};
  }
};

// Each thing that can be an argument of an executable on `Tag`.

template <DeviceTag Tag, class T, class From>
Argument<BackendOf<From>> to_argument(const Tensor<T, From>& tensor) {
  require_may_match<Tag, From>();
  return {&Inside::of(tensor), std::is_const_v<T>};
}

template <DeviceTag Tag, class From>
Argument<BackendOf<From>> to_argument(const AnyTensor<From>& tensor) {
  require_may_match<Tag, From>();
  return {&Inside::of(tensor), tensor.read_only()};
}

template <DeviceTag Tag, class From>
Argument<BackendOf<From>> to_argument(const Outputs<From>& outputs) {
  require_may_match<Tag, From>();
  require_outputs(outputs.size(), 1);
  return {&Inside::of(outputs)[0]};
}

template <DeviceTag Tag, class T>
  requires std::integral<T> || FloatElement<T>
Argument<BackendOf<Tag>> to_argument(T value) {
  using Whole = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  using Wide = std::conditional_t<FloatElement<T>, double, Whole>;
  return {nullptr, false,
          static_cast<std::conditional_t<std::same_as<T, bool>, bool, Wide>>(value)};
}

template <DeviceTag Tag, class Value>
auto to_argument(const Named<Value>& named) -> decltype(to_argument<Tag>(named.value)) {
  return to_argument<Tag>(named.value);
}

template <class Value>
inline constexpr bool is_named = false;
template <class Value>
inline constexpr bool is_named<Named<Value>> = true;

template <class Value>
ArgumentName name_in(const Value& value) {
  if constexpr (is_named<Value>) {
    return value.name;
  } else {
    return std::nullopt;
  }
}

}  // namespace detail

/// A tensor, a call's only output or a host number, with or without a name.
template <class T>
concept CallArgument = requires(const T& value) { detail::to_argument<cpu>(value); };

/// Names an argument in a call: `exe(a, arg("b") = b)`. Named arguments follow the others.
[[nodiscard]] constexpr detail::Name arg(std::string_view name) noexcept { return {name}; }

}  // namespace reprise
