#pragma once

#include <reprise/detail/base/config.hpp>

#include <type_traits>

namespace reprise::inline REPRISE_ABI::bench {
namespace detail {

// These types get a register constraint, since a memory one would add a store to each iteration.
template <class T>
inline constexpr bool lives_in_register =
    std::is_integral_v<T> || std::is_enum_v<T> || std::is_pointer_v<T>;

}  // namespace detail

/// Makes the compiler compute `value`, and finish pending writes to memory, as if both were read.
template <class T>
void do_not_optimize(const T& value) {
  if constexpr (detail::lives_in_register<T>) {
    asm volatile("" : : "r"(value) : "memory");
  } else {
    asm volatile("" : : "m"(value) : "memory");
  }
}

/// Also makes the compiler forget what `value` holds, so that work on it stays inside the loop.
template <class T>
void do_not_optimize(T& value) {
  if constexpr (detail::lives_in_register<T>) {
    asm volatile("" : "+r"(value) : : "memory");
  } else {
    asm volatile("" : "+m"(value) : : "memory");
  }
}

}  // namespace reprise::inline REPRISE_ABI::bench
