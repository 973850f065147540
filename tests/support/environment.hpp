#pragma once

// Free of Catch2, so that the test programs without it can read the same switches.

#include <cstdlib>
#include <string_view>

namespace reprise::test {

/// Empty if the variable is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread sets any
  return value != nullptr ? value : "";
}

inline bool environment_sets(const char* name) { return environment(name) == "1"; }

}  // namespace reprise::test
