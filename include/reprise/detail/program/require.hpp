#pragma once

// What every part of validation uses.

#include <reprise/detail/base/text.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail::validation {

template <class... Parts>
void require(bool holds, const Parts&... problem) {
  if (!holds) throw FormatError(text(problem...));
}

/// The driver takes names as C strings.
inline bool is_name(std::string_view name) {
  return !name.empty() && name.find('\0') == std::string_view::npos;
}

inline void check_dtype(DType dtype, const std::string& name) {
  require(static_cast<std::size_t>(dtype) < dtype_names.size(), "'", name, "' has no element type");
}

}  // namespace reprise::inline REPRISE_ABI::detail::validation
