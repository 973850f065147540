#pragma once

// A call's arguments on the host, all checked before any device is started.

#include <reprise/bench/detail/home.hpp>
#include <reprise/detail/base/byte_source.hpp>
#include <reprise/saved_file.hpp>
#include <reprise/scalar.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "assignments.hpp"
#include "commands.hpp"
#include "convert.hpp"
#include "named_arrays.hpp"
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

inline Scalar scalar_in(const detail::Bytes& bytes, DType dtype) {
  Scalar value;
  visit_dtype(dtype, [&]<class T>(T /*type*/) {
    if constexpr (std::same_as<T, bool>) {
      value = bytes.front() != std::byte{0};
    } else if constexpr (std::integral<T>) {
      value = WideInteger<T>{detail::read_at<T>(bytes, 0)};
    } else if constexpr (FloatElement<T>) {
      value = double{detail::read_at<T>(bytes, 0)};
    }
  });
  return value;
}

inline Rounding rounding_of(const Options& options) {
  return options.cast ? Rounding::allowed : Rounding::refused;
}

/// Makes an input of an array from the file at `path`.
inline Input input_from(const Parameter& input, Array array, const std::string& path,
                        const Options& options) {
  const bool stands_in = input.dtype == DType::bfloat16 && array.dtype == DType::float32;
  try {
    if (input.scalar && array.shape.count() != 1)
      throw ArgumentError(detail::text("has shape ", array.shape, ", but must be one value"));
    array = converted(std::move(array), input.dtype,
                      stands_in ? Rounding::allowed : rounding_of(options));
  } catch (const ArgumentError& error) {
    throw ArgumentError(detail::text("input '", input.name, "' from '", path, "' ", error.what()));
  }
  if (input.scalar) return {.value = scalar_in(array.bytes, input.dtype), .path = path};
  return {.array = std::move(array), .path = path};
}

inline Array read_tensor(const Parameter& input, const std::string& path) try {
  return read_npy(detail::ByteSource(path));
} catch (const Error& error) {
  throw Error(
      detail::text("cannot read input '", input.name, "' from '", path, "': ", error.what()));
}

/// Fills in the inputs that `given` lacks and `--inputs` has. Its other arrays are not read.
inline void add_from_file(const Signature& signature, const std::string& path,
                          const Options& options, std::vector<std::optional<Input>>& given) {
  const auto place_of = [&](const std::string& name) {
    return static_cast<std::size_t>(std::ranges::find(signature.inputs, name, &Parameter::name) -
                                    signature.inputs.begin());
  };
  std::vector<std::string> others;
  bool has_an_input = false;
  NamedArrays arrays = read_named_arrays(path, [&](const std::string& name) {
    const bool is_input = place_of(name) < given.size();
    has_an_input = has_an_input || is_input;
    if (!is_input && others.size() < 20) others.push_back(name);
    return is_input && !given[place_of(name)];
  });
  if (!has_an_input)
    refuse_inputs(signature, '\'', path, "' has the arrays [",
                  detail::join(others, std::identity{}), "], and none is an input");
  for (auto& [name, array] : arrays)
    given[place_of(name)] =
        input_from(signature.inputs[place_of(name)], std::move(array), path, options);
}

/// What the `--input` and `--inputs` flags give to each input.
inline std::vector<std::optional<Input>> parse_inputs(const Signature& signature,
                                                      const Options& options) {
  const auto values = assigned("--input", options.inputs, signature.inputs, &Parameter::name);
  std::vector<std::optional<Input>> given(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Parameter& input = signature.inputs[i];
    const std::optional<std::string>& value = values[i];
    if (!value) continue;
    const std::string path = bench::detail::expand_home(*value);
    given[i] = input.scalar ? Input{.value = parse_scalar(input, *value)}
                            : input_from(input, read_tensor(input, path), path, options);
  }
  if (options.inputs_file) add_from_file(signature, *options.inputs_file, options, given);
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
