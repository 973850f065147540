#pragma once

// Arguments for a call that is only timed: the file's sample, where the command line gives none.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/saved_file.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "assignments.hpp"
#include "commands.hpp"
#include "inputs.hpp"

namespace reprise::command {

/// Seeded random values in (0, 1], for floats or for both parts of complex numbers. Small floats
/// get bits that are finite in each of their types.
inline detail::Bytes seeded_floats(DType dtype, const Shape& shape, std::size_t seed) {
  detail::Bytes bytes(static_cast<std::size_t>(shape.count()) * size_of(dtype));
  if (dtype == DType::complex64) dtype = DType::float32;
  if (dtype == DType::complex128) dtype = DType::float64;
  std::mt19937 random(static_cast<std::uint32_t>(seed));
  visit_dtype(dtype, [&]<class T>(T /*type*/) {
    if constexpr (FloatElement<T>) {
      for (std::size_t at = 0; at < bytes.size(); at += sizeof(T))
        detail::write_at(bytes, at, T(static_cast<float>(random() % 65536 + 1) / 65536));
    } else if constexpr (StorageOnlyElement<T>) {
      for (std::byte& bits : bytes) bits = static_cast<std::byte>(0x20 + random() % 0x18);
    }
  });
  return bytes;
}

/// Without a sample only floats are made up: integers may be indices, and only their author knows
/// which are safe.
inline std::optional<Input> sample_input(const SavedFile& file, std::size_t index,
                                         const std::vector<std::int64_t>& sizes) {
  const Parameter& input = file.signature().inputs[index];
  if (!file.has_sample() && input.dtype < DType::float16) return std::nullopt;
  std::vector<std::int64_t> extents;
  extents.reserve(input.shape.size());
  for (const Axis& axis : input.shape) extents.push_back(axis.dim ? sizes[*axis.dim] : axis.max);
  const Shape shape(extents);
  detail::Bytes bytes = file.has_sample() ? file.sample_input(index, shape)
                                          : seeded_floats(input.dtype, shape, index);
  if (input.scalar) return Input{.value = scalar_in(bytes, input.dtype)};
  return Input{.array = {input.dtype, shape, std::move(bytes)}};
}

/// An array that is given sets the dimensions of its axes, and must agree with `--dim`. A shape
/// that the signature does not allow sets none, and is left for `checked` to refuse.
inline void learn_sizes(const Signature& signature, const Parameter& input, const Shape& shape,
                        ChosenSizes& sizes) {
  if (shape.rank() != input.shape.size()) return;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const std::optional<std::size_t> dim = input.shape[axis].dim;
    if (!dim || !signature.dims[*dim].position_of(shape[axis])) continue;
    if (sizes[*dim].value_or(shape[axis]) != shape[axis]) {
      refuse_inputs(signature, "input '", input.name, "' has shape ", shape, ", but ",
                    signature.dims[*dim].name(), " was given as ", *sizes[*dim]);
    }
    sizes[*dim] = shape[axis];
  }
}

inline Inputs inputs_to_time(const SavedFile& file, const Options& options) {
  const Signature& signature = file.signature();
  ChosenSizes chosen = parse_dims(signature, options.dims);
  std::vector<std::optional<Input>> given = parse_inputs(signature, options);
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Parameter& input = signature.inputs[i];
    if (given[i] && !input.scalar) learn_sizes(signature, input, given[i]->array.shape, chosen);
  }
  const std::vector<std::int64_t> sizes = completed(signature, chosen);
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = sample_input(file, i, sizes);
  }
  return checked(file, std::move(given));
}

}  // namespace reprise::command
