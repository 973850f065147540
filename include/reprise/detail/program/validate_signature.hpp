#pragma once

#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/require.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::validation {

inline void check_parameter(const Signature& signature, const Parameter& parameter, bool input) {
  const std::string& name = parameter.name;
  check_dtype(parameter.dtype, name);
  require(input || !(parameter.scalar || parameter.in_place), "output '", name,
          "' is scalar or in place, as only an input can be");
  require(!parameter.scalar || (parameter.shape.empty() && !parameter.in_place), "scalar '", name,
          "' has a shape or is in place");
  require(!parameter.scalar || size_of(parameter.dtype) <= 8, "scalar '", name,
          "' is wider than a word");
  require(parameter.shape.size() <= Shape::max_rank, "'", name, "' has ", parameter.shape.size(),
          " axes, and the limit is ", Shape::max_rank);
  std::int64_t count = 1;
  for (const Axis& axis : parameter.shape) {
    require(0 <= axis.min && axis.min <= axis.max, "'", name, "' has an axis from ", axis.min,
            " to ", axis.max);
    require(!__builtin_mul_overflow(count, std::max<std::int64_t>(axis.max, 1), &count) &&
                count <= Shape::max_count,
            "'", name, "' can have more than 2^56 elements");
    if (!axis.dim) {
      require(!input || axis.min == axis.max, "input '", name,
              "' has an axis that varies with no dimension");
      continue;
    }
    require(*axis.dim < signature.dims.size(), "'", name, "' uses dimension ", *axis.dim, " of ",
            signature.dims.size());
    const Dim& dim = signature.dims[*axis.dim];
    require(axis.min == dim.min() && axis.max == dim.max(), "'", name, "' has an axis from ",
            axis.min, " to ", axis.max, " for dimension ", dim);
  }
}

inline void check_signature(const Signature& signature) {
  for (const bool input : {true, false}) {
    const char* const kind = input ? "input" : "output";
    std::set<std::string_view> names;
    for (const Parameter& parameter : input ? signature.inputs : signature.outputs) {
      require(!parameter.name.empty(), kind, ' ', names.size(), " has no name");
      require(names.insert(parameter.name).second, "two ", kind, "s are named '", parameter.name,
              "'");
      check_parameter(signature, parameter, input);
    }
  }
  // A call learns each dimension's size from its arguments.
  std::set<std::size_t> used;
  for (const Parameter& input : signature.inputs) {
    for (const Axis& axis : input.shape) {
      if (axis.dim) used.insert(*axis.dim);
    }
  }
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < signature.dims.size(); ++i) {
    const std::string& name = signature.dims[i].name();
    require(name.size() <= limits::dim_name_bytes, "the name of dimension ", i, " has ",
            name.size(), " bytes, and the limit is ", limits::dim_name_bytes);
    require(used.contains(i), "no input has dimension ", signature.dims[i]);
    require(name.empty() || names.insert(name).second, "two dimensions are named '", name, "'");
  }
  require(shape_count(signature) <= std::uint64_t{Shape::max_count},
          "the signature allows more than 2^56 shapes");
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
