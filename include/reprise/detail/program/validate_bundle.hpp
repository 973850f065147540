#pragma once

// Checks what only a bundle has: its functions' names, and their lists of kernels and views.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/bundle_names.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/require.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::validation {

inline void check_view(const Package& package, const BufferView& view, std::size_t index) {
  const auto that = [&](bool holds, const char* problem) {
    require(holds, "view ", index, ' ', problem);
  };
  check_dtype(view.dtype, view.name);
  that(view.buffer < package.buffers.size(), "is of a buffer that does not exist");
  const Buffer& buffer = package.buffers[view.buffer];
  that(view.offset <= buffer.bytes() && view.bytes() <= buffer.bytes() - view.offset,
       "lies outside its buffer");
  that(view.role == buffer.role || (view.role == Role::weight && buffer.role == Role::state),
       "has a role that its buffer's does not allow");
  that(view.origin < Origin::withheld, "has no origin");
  std::uint64_t previous_end = 0;
  for (const Range& part : view.withheld) {
    that(part.bytes != 0 && part.base >= previous_end && part.base <= view.bytes() &&
             part.bytes <= view.bytes() - part.base,
         "withholds a part that is empty, out of order or outside it");
    previous_end = part.end();
  }
}

/// Checks one function of a bundle whose buffers are valid.
inline void check_member(const Package& package, const SavedFunction& function) {
  std::set<std::uint32_t> kernels;
  for (const std::uint32_t kernel : function.kernels) {
    require(kernel < package.code.kernels.size(), "it lists kernel ", kernel, " of ",
            package.code.kernels.size());
    require(kernels.insert(kernel).second, "it lists kernel ", kernel, " twice");
  }
  std::set<std::pair<Role, std::string_view>> names;
  std::uint64_t pointers = 0;
  for (std::size_t i = 0; i < function.views.size(); ++i) {
    const BufferView& view = function.views[i];
    check_view(package, view, i);
    require(view.name.empty() || names.emplace(view.role, view.name).second,
            "two views are named '", view.name, "'");
    pointers += pointers_in(package, view).size();
  }
  require(pointers <= limits::viewed_pointers, "its views hold more than ", limits::viewed_pointers,
          " pointers, which is the limit");
  require(!function.given_sample || function.sample,
          "it says that the sample was given, but there is none");
}

/// Checks what the functions of a bundle share. Its buffers must be valid.
inline void check_bundle(const Package& package) {
  const std::optional<std::string> fault = fault_in_names(names_in(package, package.functions));
  require(!fault, fault.value_or(""));
  require(package.context.has_value(), "the bundle has no context");
  const SavedContext& context = *package.context;
  require(context.library_buffers.empty() && context.undeclared_buffers.empty() &&
              !context.given_sample,
          "the context gives origins, which in a bundle only the functions do");
  RangeSet taken;
  for (std::size_t i = 0; i < package.buffers.size(); ++i) {
    const Range range{package.buffers[i].address, package.buffers[i].bytes()};
    require(!taken.overlaps(range), "buffer ", i, " overlaps another, as none in a bundle may");
    taken.add(range);
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
