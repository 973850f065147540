#pragma once

#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cpu/kernel_names.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/dtype.hpp>

namespace reprise::inline REPRISE_ABI::detail::host {

template <class T>
void name_builtins_of() {
  const auto add = [](const char* name, const IndexKernel& kernel) {
    KernelRegistry<>::instance().add(text("reprise.", name, '.', dtype_of<T>), kernel);
  };
  if constexpr (Numeric<T>) {
    add("add", kernel_for<Binary<Add, T>>);
    add("subtract", kernel_for<Binary<Subtract, T>>);
    add("multiply", kernel_for<Binary<Multiply, T>>);
    add("divide", kernel_for<Binary<Divide, T>>);
    add("add_value", kernel_for<WithValue<Add, T>>);
    add("subtract_value", kernel_for<WithValue<Subtract, T>>);
    add("multiply_value", kernel_for<WithValue<Multiply, T>>);
    add("divide_value", kernel_for<WithValue<Divide, T>>);
    add("subtract_from_value", kernel_for<WithValue<Reversed<Subtract>, T>>);
    add("divide_into_value", kernel_for<WithValue<Reversed<Divide>, T>>);
  }
  if constexpr (Ordered<T>) add("relu", kernel_for<Relu<T>>);
  if constexpr (FloatElement<T>) {
    add("tile", kernel_for<Tile<T>>);
    add("product", kernel_for<Product<T>>);
    add("uniform", kernel_for<Uniform<T>>);
    add("normal", kernel_for<Normal<T>>);
  }
}

/// Names the built-in kernels. A template, so that only code that saves or loads on `cpu` pays
/// for compiling them.
template <class... Ts>
void name_builtins(TypeList<Ts...> /*types*/) {
  [[maybe_unused]] static const bool once = (name_builtins_of<Ts>(), ..., true);
}

}  // namespace reprise::inline REPRISE_ABI::detail::host
