#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstdint>
#include <locale>
#include <sstream>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

/// Prints its arguments into one string. It is marked cold, since messages are built only on
/// failure.
template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

/// Prints `show(item)` for each item, with commas between.
template <class Range, class Show>
std::string join(const Range& items, Show show) {
  std::string result;
  const char* separator = "";
  for (const auto& item : items) {
    result += text(separator, show(item));
    separator = ", ";
  }
  return result;
}

/// A count with its noun: "1 input", "2 inputs".
inline std::string counted(std::uint64_t count, const char* noun) {
  return text(count, ' ', noun, count == 1 ? "" : "s");
}

}  // namespace reprise::inline REPRISE_ABI::detail
