#pragma once

// The entry points for `save`, `load`, `clone` and `SavedFile`. See runtime/entry.hpp.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/error.hpp>
#include <reprise/save_options.hpp>
#include <reprise/shape.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

class FileReader;

/// An open file, and those of its functions that are meant: all, or one.
struct OpenFile {
  std::shared_ptr<const FileReader> reader;
  const Package* package = nullptr;  ///< The reader's.
  std::span<const SavedFunction> functions;

  [[nodiscard]] std::vector<std::string> names() const { return names_in(*package, functions); }

  /// Throws `ArgumentError` if there are several.
  [[nodiscard]] const SavedFunction& function() const {
    if (functions.size() == 1) return functions.front();
    throw ArgumentError(text("the file has the functions [", join(names(), std::identity{}),
                             "]; choose one, as in file[\"", functions.front().name, "\"]"));
  }
};

/// Both overloads check the file as `FileReader` does, and start no device.
REPRISE_DETAIL_ENTRY OpenFile open_file(const std::filesystem::path& path);
REPRISE_DETAIL_ENTRY OpenFile open_file(std::span<const std::byte> bytes);

REPRISE_DETAIL_ENTRY std::filesystem::path weights_path_of(const OpenFile& file);
/// The plan for tensor inputs of these shapes.
REPRISE_DETAIL_ENTRY Plan plan_for(const OpenFile& file, std::span<const Shape> inputs);
/// Throws `FormatError` unless the file can be loaded as one `Executable`.
REPRISE_DETAIL_ENTRY void require_one_function(const OpenFile& file);

/// `LoadOptions`, with the tag taken out.
struct LoadRequest {
  int device = 0;
  bool verify = true;
  bool fewer_multiprocessors = false;
  bool early_launch = true;
};

template <Backend B>
struct PackageEntry {
  static void save(Engine<B>& engine, const std::filesystem::path& path,
                   const SaveOptions& options);
  static void save_bundle(const Members<B>& members, const std::filesystem::path& path,
                          const SaveOptions& options);
  static Engines<B> load(const OpenFile& file, const LoadRequest& request);
  static Engines<B> clone(const Members<B>& members);
};

}  // namespace reprise::inline REPRISE_ABI::detail
