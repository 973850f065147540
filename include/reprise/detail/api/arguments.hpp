#pragma once

// From what a caller writes to the arguments that an engine takes.

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/runtime/argument.hpp>
#include <reprise/outputs.hpp>
#include <reprise/scalar.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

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

// One overload for each type that can be an argument of an executable on `Tag`.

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

/// Merges the tensors and the host values of a call in the signature's order. If there are too many
/// or too few of either kind, the engine says so.
template <DeviceTag Tag>
auto to_arguments(const Signature& signature, std::span<const AnyTensor<Tag>> tensors,
                  std::span<const Scalar> scalars) {
  SmallVector<Argument<BackendOf<Tag>>, 8> merged(tensors.size() + scalars.size());
  for (std::size_t i = 0; i < merged.size(); ++i) {
    const bool wants_scalar = i < signature.inputs.size() && signature.inputs[i].scalar;
    if (tensors.empty() || (wants_scalar && !scalars.empty())) {
      merged[i].value = scalars.front();
      scalars = scalars.subspan(1);
    } else {
      merged[i] = to_argument<Tag>(tensors.front());
      tensors = tensors.subspan(1);
    }
  }
  return merged;
}

}  // namespace reprise::inline REPRISE_ABI::detail
