#pragma once

// From what the author declared to the inputs' half of a signature.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/input_request.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/dim.hpp>
#include <reprise/error.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Throws `ArgumentError` if a name is empty or stands twice.
template <class Named>
void require_distinct_names(const std::vector<Named>& items, const char* kind) {
  std::unordered_set<std::string_view> seen;
  for (const Named& item : items) {
    if (item.name.empty())
      throw ArgumentError(text("the ", kind, " need names that are not empty"));
    if (!seen.insert(item.name).second)
      throw ArgumentError(text("two ", kind, " are named '", item.name, "'; rename one"));
  }
}

/// For an input that the function is seen to write to.
inline void require_in_place(const Parameter& input) {
  if (input.in_place) return;
  throw CaptureError(text("the function writes to its input '", input.name,
                          "'; declare that with InputInfo::in_place, or write to a copy"));
}

inline Axis declare_axis(Signature& signature, const Dim& dim) {
  auto& dims = signature.dims;
  auto known = std::ranges::find(dims, dim.name(), &Dim::name);
  if (known == dims.end()) known = dims.insert(dims.end(), dim);
  if (*known != dim) {
    throw ArgumentError(text("dimension '", dim.name(), "' is declared as both ", *known, " (opt ",
                             known->opt(), ") and ", dim, " (opt ", dim.opt(),
                             "); one name means one dimension"));
  }
  return {dim.min(), dim.max(), static_cast<std::size_t>(known - dims.begin())};
}

/// The size of each dimension at its largest.
inline std::vector<std::int64_t> largest_sizes(const Signature& signature) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(signature.dims.size());
  for (const Dim& dim : signature.dims) sizes.push_back(dim.max());
  return sizes;
}

/// The inputs' half of a signature.
inline Signature declare_inputs(const std::vector<InputRequest>& inputs, std::uint64_t max_shapes) {
  Signature signature;
  for (const InputRequest& input : inputs) {
    const std::string name = input.name.empty() ? text("arg", signature.inputs.size()) : input.name;
    if (input.shape.size() > Shape::max_rank) {
      throw ArgumentError(text("input '", name, "' has ", input.shape.size(), " axes; the most is ",
                               Shape::max_rank));
    }
    std::vector<Axis> axes;
    for (const auto& extent : input.shape) {
      if (const auto* size = std::get_if<std::int64_t>(&extent)) {
        if (*size < 0) {
          throw ArgumentError(text("input '", name, "' has the size ", *size,
                                   "; declare a size that varies with a Dim"));
        }
        axes.push_back({*size, *size});
      } else {
        const Dim& dim = std::get<Dim>(extent);
        axes.push_back(declare_axis(
            signature, dim.name().empty() ? dim.named(text(name, '.', axes.size())) : dim));
      }
    }
    signature.inputs.push_back({name, input.dtype, std::move(axes), input.scalar, input.in_place});
  }
  require_distinct_names(signature.inputs, "inputs");
  if (const std::uint64_t count = shape_count(signature); count > max_shapes) {
    throw ArgumentError(
        text("the dimensions (", join(signature.dims, std::identity{}), ") make ",
             count == UINT64_MAX ? "over " : "", count,
             " shapes, each of which is captured, and the limit is ", max_shapes,
             "; narrow a range, use Dim::step or Dim::of, give equal dimensions one name, or "
             "raise CompileOptions::max_shapes"));
  }
  return signature;
}

}  // namespace reprise::inline REPRISE_ABI::detail
