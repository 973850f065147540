#pragma once

// Arguments for a call that is only timed: the file's sample, where the command line gives none.

#include <reprise/detail/program/program.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/contents.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "assignments.hpp"
#include "commands.hpp"
#include "inputs.hpp"

namespace reprise::command {

inline detail::HostValue scalar_in(const detail::Bytes& bytes, DType dtype) {
  detail::HostValue value;
  detail::visit_dtype(dtype, [&]<class T>(T /*type*/) {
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

/// Without a sample only floats are made up: integers may be indices, and only their author knows
/// which are safe.
inline std::optional<Input> sample_input(const detail::Program& program, std::size_t index,
                                         const std::vector<std::int64_t>& sizes) {
  const Parameter& input = program.signature.inputs[index];
  if (!program.sample && input.dtype < DType::float16) return std::nullopt;
  const Shape shape = detail::input_shape(input, sizes);
  const std::size_t count = static_cast<std::size_t>(shape.count()) * size_of(input.dtype);
  detail::InputRequest seeded;
  seeded.dtype = input.dtype;
  detail::Bytes bytes =
      program.sample ? detail::repeated(program.sample->inputs[index], count)
                     : detail::make_sample(seeded, count, {0, index}, detail::Spread::narrow);
  if (input.scalar) return Input{.value = scalar_in(bytes, input.dtype)};
  return Input{.array = {input.dtype, shape, std::move(bytes)}};
}

/// An array that is given sets the dimensions of its axes, and must agree with `--dim`.
inline void learn_sizes(const Signature& signature, const Parameter& input, const Shape& shape,
                        ChosenSizes& sizes) {
  detail::ShapeMatcher(signature).match(input, shape);
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const std::optional<std::size_t> dim = input.shape[axis].dim;
    if (!dim) continue;
    if (sizes[*dim].value_or(shape[axis]) != shape[axis]) {
      detail::refuse_call(signature, "input '", input.name, "' has shape ", shape, ", but ",
                          signature.dims[*dim].name(), " was given as ", *sizes[*dim]);
    }
    sizes[*dim] = shape[axis];
  }
}

inline Inputs inputs_to_time(const detail::Program& program, const Options& options) {
  const Signature& signature = program.signature;
  ChosenSizes chosen = parse_dims(signature, options.dims);
  std::vector<std::optional<Input>> given = parse_inputs(signature, options.inputs);
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& input = signature.inputs[i];
    if (given[i] && !input.scalar) learn_sizes(signature, input, given[i]->array.shape, chosen);
  }
  const std::vector<std::int64_t> sizes = completed(signature, chosen);
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = sample_input(program, i, sizes);
  }
  return checked(signature, std::move(given));
}

}  // namespace reprise::command
