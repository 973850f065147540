#pragma once

// A call's arguments on the host, all checked before any device is started.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/saved_file.hpp>
#include <reprise/scalar.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "assignments.hpp"
#include "bfloat16_arrays.hpp"
#include "npy.hpp"
#include "numbers.hpp"

namespace reprise::command {

/// The argument for one input: `value` for a scalar, and otherwise the other two.
struct Input {
  Scalar value{};
  Array array{};
  std::string path{};  ///< Empty if it came from no file.
};

/// The arguments of one call, in the signature's order.
struct Inputs {
  std::vector<Input> each;
  std::vector<Shape> shapes;  ///< Of the tensors among them.
};

template <class... Parts>
[[noreturn]] void refuse_inputs(const Signature& signature, const Parts&... problem) {
  throw ArgumentError(detail::text(problem..., "; the executable is ", signature));
}

template <class T>
using WideInteger = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;

inline Scalar parse_scalar(const Parameter& input, const std::string& word) {
  std::optional<Scalar> value;
  visit_dtype(input.dtype, [&]<class T>(T /*type*/) {
    if constexpr (std::same_as<T, bool>) {
      if (word == "true" || word == "True" || word == "1") value = true;
      if (word == "false" || word == "False" || word == "0") value = false;
    } else if constexpr (std::integral<T>) {
      if (const auto number = number_in<T>(word)) value = WideInteger<T>{*number};
    } else if constexpr (FloatElement<T>) {
      using Wide = std::conditional_t<sizeof(T) == 8, double, float>;
      const auto number = number_in<Wide>(word);
      if (number && std::isinf(Wide{T(*number)}) == std::isinf(*number)) value = double{*number};
    }
  });
  if (value) return *value;
  const char* example = input.dtype == DType::boolean  ? "true"
                        : input.dtype < DType::float16 ? "3"
                                                       : "0.5";
  throw ArgumentError(detail::text("input '", input.name, "' is a scalar, and '", word, "' is no ",
                                   input.dtype, "; give a value in its range, such as ", example));
}

inline Array read_tensor(const Parameter& input, const std::string& path) {
  Array array;
  try {
    array = read_npy(detail::ByteSource(path));
  } catch (const Error& error) {
    throw Error(
        detail::text("cannot read input '", input.name, "' from '", path, "': ", error.what()));
  }
  const bool narrow = input.dtype == DType::bfloat16;
  if (narrow) array = converted<float, bfloat16>(std::move(array));
  if (array.dtype == input.dtype) return array;
  const std::string advice =
      is_storage_only(input.dtype)
          ? detail::text("save an array of that type's bits as array.view([('", input.dtype,
                         "', 'u1')])")
          : detail::text("convert it with astype('", narrow ? DType::float32 : input.dtype, "')");
  throw ArgumentError(detail::text("input '", input.name, "' must be ", input.dtype, ", but '",
                                   path, "' holds ", array.dtype, "; ", advice));
}

/// What the `--input` flags give to each input.
inline std::vector<std::optional<Input>> parse_inputs(const Signature& signature,
                                                      const std::vector<std::string>& words) {
  const auto values = assigned("--input", words, signature.inputs, &Parameter::name);
  std::vector<std::optional<Input>> given(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]) continue;
    const Parameter& input = signature.inputs[i];
    given[i] = input.scalar ? Input{.value = parse_scalar(input, *values[i])}
                            : Input{.array = read_tensor(input, *values[i]), .path = *values[i]};
  }
  return given;
}

/// Requires an argument for every input, and shapes that the signature allows.
inline Inputs checked(const SavedFile& file, std::vector<std::optional<Input>> given) {
  const Signature& signature = file.signature();
  Inputs inputs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& input = signature.inputs[i];
    if (!given[i]) {
      refuse_inputs(signature, "input '", input.name, "' is missing; add --input ", input.name,
                    input.scalar ? "=VALUE" : "=FILE.npy");
    }
    if (!input.scalar) inputs.shapes.push_back(given[i]->array.shape);
    inputs.each.push_back(std::move(*given[i]));
  }
  static_cast<void>(file.output_shapes(inputs.shapes));
  return inputs;
}

}  // namespace reprise::command
