#pragma once

// Whether the first axis of a function's tensors can be Triton's batch.

#include <reprise/file.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "array.hpp"
#include "function.hpp"

namespace reprise::triton {

inline std::vector<Parameter> tensor_inputs(const Signature& signature) {
  std::vector<Parameter> tensors = signature.inputs;
  std::erase_if(tensors, [](const Parameter& each) { return each.scalar; });
  return tensors;
}

/// Returns nothing if every tensor starts with the same axis, and has it nowhere else.
inline std::optional<std::string> why_no_common_axis(const Function& function) {
  std::vector<Parameter> tensors = tensor_inputs(function.signature);
  if (tensors.empty()) return "the function takes no tensor";
  tensors.insert(tensors.end(), function.results.begin(), function.results.end());
  const auto show = [&](const Parameter& each) {
    return sentence('\'', each.name, "' (", function.signature.type_of(each), ')');
  };
  for (const Parameter& each : tensors) {
    if (each.shape.empty() || each.shape[0].max == 0) return show(each) + " has no rows";
    const Axis& first = each.shape[0];
    if (first != tensors[0].shape[0])
      return show(each) + " does not start with the same axis as " + show(tensors[0]);
    if (first.dim && std::ranges::count(each.shape, first) > 1)
      return show(each) + " also has its first axis as a later one";
  }
  return std::nullopt;
}

/// The sizes of the common axis.
inline Dim batch_sizes(const Signature& signature) {
  const Axis first = tensor_inputs(signature)[0].shape[0];
  return first.dim ? signature.dims[*first.dim] : Dim::of("batch", {first.max});
}

/// The shapes of the inputs, for one size of each dimension.
inline std::vector<Shape> shapes_at(std::span<const Parameter> inputs,
                                    std::span<const std::int64_t> sizes) {
  std::vector<Shape> shapes;
  for (const Parameter& input : inputs) {
    std::vector<std::int64_t> axes(input.shape.size());
    std::ranges::transform(input.shape, axes.begin(), [&](const Axis& axis) {
      return axis.dim ? sizes[*axis.dim] : axis.max;
    });
    shapes.emplace_back(axes);
  }
  return shapes;
}

/// Returns nothing if a row of each output has one shape in batches of every size. Otherwise a
/// response's shape would depend on other clients. `target` has one function, with a common axis.
inline std::optional<std::string> why_rows_differ(const SavedFile& target) {
  const Signature& signature = target.signature();
  const std::vector<Parameter> inputs = tensor_inputs(signature);
  const std::optional<std::size_t> batch = inputs[0].shape[0].dim;
  const auto is_in_doubt = [](const Parameter& output) {
    return std::ranges::any_of(output.shape,
                               [](const Axis& axis) { return !axis.dim && axis.min != axis.max; });
  };
  if (!batch || std::ranges::none_of(signature.outputs, is_in_doubt)) return std::nullopt;

  std::uint64_t count = 1;
  for (const Dim& dim : signature.dims) count *= dim.count();
  for (std::uint64_t number = 0; number < count; ++number) {
    std::vector<std::int64_t> sizes;
    for (std::uint64_t rest = number; const Dim& dim : signature.dims) {
      sizes.push_back(dim.size_at(rest % dim.count()));
      rest /= dim.count();
    }
    if (sizes[*batch] == 0) continue;  // no request is that small
    const std::vector<Shape> some = target.output_shapes(shapes_at(inputs, sizes));
    sizes[*batch] = signature.dims[*batch].max();
    const std::vector<Shape> most = target.output_shapes(shapes_at(inputs, sizes));
    for (std::size_t i = 0; i < some.size(); ++i) {
      if (some[i].with(0, 1) != most[i].with(0, 1))
        return sentence("the shape of a row of '", signature.outputs[i].name,
                        "' depends on the number of rows: that output may be ", some[i], " or ",
                        most[i]);
    }
  }
  return std::nullopt;
}

}  // namespace reprise::triton
