#pragma once

#include <reprise/detail/base/config.hpp>

#include <glob.h>

#include <algorithm>
#include <string>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// The path with a home folder in place of a leading `~` or `~user`. A shell does that only at the
/// start of a word, so not in `--flag=~/file`.
inline std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): flags are parsed before any thread starts
  const bool known =
      ::glob(path.substr(0, end).c_str(), GLOB_TILDE_CHECK | GLOB_NOCHECK, nullptr, &found) == 0;
  std::string expanded = known ? found.gl_pathv[0] + path.substr(end) : path;
  ::globfree(&found);
  return expanded;
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
