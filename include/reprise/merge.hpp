#pragma once

#include <reprise/detail/package/entry.hpp>
#include <reprise/saved_file.hpp>

#include <filesystem>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// Writes one file with the targets of all of `files`, from which `load` takes the best for its
/// device. They must be the same model, saved on different devices. What they have in common is
/// stored once. It needs no device, and `path` may be one of the files.
///
/// Throws `ArgumentError` if their signatures differ, or their values of a weight or of state, or
/// if two are for the same device. Otherwise it throws as `SavedFile` and `save` do.
inline void merge(const std::vector<std::filesystem::path>& files,
                  const std::filesystem::path& path) {
  detail::merge_files(files, path);
}

}  // namespace reprise::inline REPRISE_ABI
