#pragma once

// Where `run` puts its results.

#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>
#include <string>
#include <system_error>
#include <vector>

#include "escape.hpp"

namespace reprise::command {

/// A path in `folder` for each output, and then for each in-place input.
inline std::vector<std::filesystem::path> output_paths(const Signature& signature,
                                                       const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::map<std::string, int> uses;
  const auto add = [&](const Parameter& parameter) {
    std::string stem = file_stem(parameter.name);
    std::string folded = stem;  // some file systems ignore case
    std::ranges::transform(folded, folded.begin(),
                           [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    if (const int use = ++uses[folded]; use > 1) stem += detail::text('~', use);
    paths.push_back(folder / (stem + ".npy"));
  };
  for (const Parameter& output : signature.outputs) add(output);
  for (const Parameter& input : signature.inputs) {
    if (input.in_place) add(input);
  }
  return paths;
}

inline void make_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error) return;
  throw Error(detail::text("cannot make the folder '", folder.string(), "': ", error.message()));
}

/// Throws if writing to one of `paths` would replace `kept`, under any name or through a link.
/// Their folders must exist, or a path such as "new/../x.npy" would seem to lead nowhere.
inline void require_kept(const std::filesystem::path& kept,
                         const std::vector<std::filesystem::path>& paths, const char* advice) {
  for (const std::filesystem::path& path : paths) {
    std::error_code missing;
    if (!std::filesystem::equivalent(kept, path, missing)) continue;
    throw ArgumentError(detail::text("the result '", path.string(), "' would replace '",
                                     kept.string(), "'; ", advice));
  }
}

}  // namespace reprise::command
