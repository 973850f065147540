#pragma once

#include <reprise/complex.hpp>
#include <reprise/float16.hpp>
#include <reprise/float4.hpp>
#include <reprise/float8.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace reprise::inline REPRISE_ABI::detail {

template <class... Ts>
struct TypeList {};

/// The element types and their names, in the order of `DType`.
using ElementTypes = TypeList<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                              std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, float16,
                              bfloat16, float, double, complex<float>, complex<double>,
                              float8_e4m3fn, float8_e5m2, float8_e8m0fnu, float4_e2m1fn_x2>;
inline constexpr std::array<std::string_view, 19> dtype_names{
    "bool",          "int8",        "int16",          "int32",           "int64",
    "uint8",         "uint16",      "uint32",         "uint64",          "float16",
    "bfloat16",      "float32",     "float64",        "complex64",       "complex128",
    "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn_x2"};

/// `long long` and `std::int64_t` are distinct types with one layout; this
/// picks the latter.
template <class T>
using Canonical =
    std::conditional_t<std::same_as<T, long long>, std::int64_t,
                       std::conditional_t<std::same_as<T, unsigned long long>, std::uint64_t, T>>;

template <class T, class... Ts>
constexpr std::size_t index_in(TypeList<Ts...> /*list*/) {
  std::size_t index = 0;
  static_cast<void>(((std::same_as<T, Ts> || (++index, false)) || ...));
  return index;
}

template <class T>
inline constexpr std::size_t element_index =
    index_in<Canonical<std::remove_const_t<T>>>(ElementTypes{});

template <class... Ts>
constexpr auto sizes_of(TypeList<Ts...> /*list*/) {
  return std::array<std::uint8_t, sizeof...(Ts)>{sizeof(Ts)...};
}
inline constexpr auto dtype_sizes = sizes_of(ElementTypes{});

}  // namespace reprise::inline REPRISE_ABI::detail
