#pragma once

// From a request to the arguments of a call, all checked before they meet another request's.

#include <reprise/scalar.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "function.hpp"
#include "request.hpp"

namespace reprise::triton {

struct Arguments {
  std::vector<Array> tensors;
  std::vector<Scalar> scalars;
  std::vector<std::byte> scalar_bits;  ///< These tell 0.0 from -0.0, and equal NaNs are equal.
  std::int64_t rows = 1;               ///< Of a batch.

  /// Whether the two can be rows of one call.
  [[nodiscard]] bool can_join(const Arguments& other) const {
    const auto row_shape = [](const Array& array) { return array.shape.with(0, 1); };
    return scalar_bits == other.scalar_bits &&
           std::ranges::equal(tensors, other.tensors, {}, row_shape, row_shape);
  }
};

/// Calls `visit` with each element.
template <class Visit>
void for_each_element(const Array& array, Visit visit) {
  visit_dtype(array.dtype, [&]<class T>(T element) {
    if constexpr (std::integral<T> || FloatElement<T>) {
      for (std::size_t at = 0; at < array.bytes.size(); at += sizeof element) {
        std::memcpy(&element, &array.bytes[at], sizeof element);
        visit(element);
      }
    }
  });
}

inline void require_within(const Array& array, const std::string& name, Bounds bounds) {
  for_each_element(array, [&]<class T>(T value) {
    if constexpr (std::integral<T>) {
      if (std::cmp_less(+value, bounds.first) || std::cmp_greater(+value, bounds.second))
        refuse("the input '", name, "' holds ", +value, ", but must lie in ", bounds.first, "..",
               bounds.second);
    }
  });
}

/// In a batch, Triton gives a scalar once for each row.
inline void add_scalar(Arguments& arguments, const std::string& name, Array array, bool batched) {
  const auto width = static_cast<std::ptrdiff_t>(size_of(array.dtype));
  if (array.bytes.empty() || array.shape.count() != (batched ? array.shape[0] : 1) ||
      !std::equal(array.bytes.begin() + width, array.bytes.end(), array.bytes.begin()))
    refuse("the input '", name, "' is a scalar, so it must be one value",
           batched ? ", the same in each row" : "");
  array.bytes.resize(size_of(array.dtype));
  arguments.scalar_bits.insert(arguments.scalar_bits.end(), array.bytes.begin(), array.bytes.end());
  for_each_element(array, [&]<class T>(T value) {
    using Integer = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    using Wide = std::conditional_t<std::same_as<T, bool>, bool,
                                    std::conditional_t<std::integral<T>, Integer, double>>;
    arguments.scalars.emplace_back(static_cast<Wide>(value));
  });
}

inline Arguments read_arguments(const Request& request, const Function& function, bool batched) {
  Arguments arguments;
  for (const Parameter& input : function.signature.inputs) {
    Array array = request.input(input.name, input.dtype);
    if (batched) {
      if (array.shape.rank() == 0 || array.shape[0] == 0)  // Triton drops a first axis of 0
        refuse("the input '", input.name, "' has no rows, but a batch needs 1 or more");
      const bool is_first = &input == function.signature.inputs.data();
      if (!is_first && array.shape[0] != arguments.rows)
        refuse("the input '", input.name, "' has shape ", array.shape,
               ", but all inputs need the same number of rows");
      arguments.rows = array.shape[0];
    }
    if (array.bytes.size() != static_cast<std::size_t>(array.shape.count()) * size_of(input.dtype))
      refuse("the input '", input.name, "' has ", array.bytes.size(),
             " bytes, which is not the size of ", input.dtype, array.shape);
    if (function.bounds.contains(input.name))
      require_within(array, input.name, function.bounds.at(input.name));
    if (input.scalar) {
      add_scalar(arguments, input.name, std::move(array), batched);
      continue;
    }
    if (input.shape.empty() && array.shape == Shape{1}) array.shape = {};
    arguments.tensors.push_back(std::move(array));
  }
  return arguments;
}

}  // namespace reprise::triton
