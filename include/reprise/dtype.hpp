#pragma once

#include <reprise/complex.hpp>
#include <reprise/detail/base/element_types.hpp>
#include <reprise/float16.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

namespace reprise {

/// An element type as a value.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// A type that a tensor can hold, const or not.
template <class T>
concept Element = (detail::element_index<T> < detail::dtype_names.size());

/// `float16`, `bfloat16`, `float` or `double`.
template <class T>
concept FloatElement =
    Element<T> && (std::floating_point<T> || std::same_as<std::remove_const_t<T>, float16> ||
                   std::same_as<std::remove_const_t<T>, bfloat16>);

/// The `DType` of `T`.
template <Element T>
inline constexpr DType dtype_of = static_cast<DType>(detail::element_index<T>);

/// The bytes in one element.
constexpr std::size_t size_of(DType dtype) {
  return detail::dtype_sizes[static_cast<std::size_t>(dtype)];
}

/// The name as NumPy spells it, such as "float32".
constexpr std::string_view name_of(DType dtype) {
  return detail::dtype_names[static_cast<std::size_t>(dtype)];
}

/// Calls `visit(T{})` with the element type `T` that `dtype` names.
template <class Visit>
void visit_dtype(DType dtype, Visit&& visit) {
  [&]<class... Ts>(detail::TypeList<Ts...>) {
    ((dtype_of<Ts> == dtype ? visit(Ts{}) : void()), ...);
  }(detail::ElementTypes{});
}

/// Prints `name_of(dtype)`.
inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

}  // namespace reprise
