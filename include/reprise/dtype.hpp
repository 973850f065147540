#pragma once

#include <reprise/complex.hpp>
#include <reprise/detail/base/element_types.hpp>
#include <reprise/float16.hpp>
#include <reprise/float4.hpp>
#include <reprise/float8.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string_view>
#include <type_traits>

namespace reprise::inline REPRISE_ABI {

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
  float8_e4m3fn,
  float8_e5m2,
  float8_e8m0fnu,
  float4_e2m1fn_x2,  ///< One element is a byte that holds two values.
};

/// Whether it is one of the floats of 8 or 4 bits. Tensors and files hold those, and your own
/// kernels may use them, but reprise does no arithmetic on them.
constexpr bool is_storage_only(DType dtype) {
  return dtype >= DType::float8_e4m3fn && dtype <= DType::float4_e2m1fn_x2;
}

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

/// An element type for which `is_storage_only` holds.
template <class T>
concept StorageOnlyElement = Element<T> && is_storage_only(dtype_of<T>);

/// The bytes in one element.
constexpr std::size_t size_of(DType dtype) {
  return detail::dtype_sizes[static_cast<std::size_t>(dtype)];
}

/// The name as NumPy or PyTorch spells it, such as "float32".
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

}  // namespace reprise::inline REPRISE_ABI
