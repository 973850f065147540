#pragma once

// The entry points for `save`, `load`, `clone`, `merge` and `SavedFile`. See runtime/entry.hpp.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/bundle.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/targets.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/error.hpp>
#include <reprise/save_options.hpp>
#include <reprise/shape.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

class FileReader;

struct OpenTarget {
  std::shared_ptr<const FileReader> reader;
  const Package* package = nullptr;  ///< The reader's.
};

/// An open file, and those of its targets and functions that are meant: all, or one. Its base is
/// the first such target.
struct OpenFile : OpenTarget {
  std::span<const SavedFunction> functions;
  std::vector<OpenTarget> targets{};

  /// The same functions, in one target alone.
  [[nodiscard]] OpenFile only(const OpenTarget& target) const {
    const auto first = static_cast<std::size_t>(functions.data() - package->functions.data());
    return {
        target, std::span(target.package->functions).subspan(first, functions.size()), {target}};
  }

  [[nodiscard]] std::vector<Target> devices() const {
    std::vector<Target> all;
    all.reserve(targets.size());
    for (const OpenTarget& each : targets) all.push_back(target_of(*each.package));
    return all;
  }

  [[nodiscard]] std::vector<std::string> names() const { return names_in(*package, functions); }

  /// Throws `ArgumentError` if there are several.
  [[nodiscard]] const SavedFunction& function() const {
    if (functions.size() == 1) return functions.front();
    throw ArgumentError(text("the file has the functions [", join(names(), std::identity{}),
                             "]; choose one, as in file[\"", functions.front().name, "\"]"));
  }
};

/// Both overloads open the file as `FileReader::open` does.
REPRISE_DETAIL_ENTRY OpenFile open_file(const std::filesystem::path& path,
                                        const ChooseTarget& choose = {});
REPRISE_DETAIL_ENTRY OpenFile open_file(std::span<const std::byte> bytes,
                                        const ChooseTarget& choose = {});

REPRISE_DETAIL_ENTRY void merge_files(std::span<const std::filesystem::path> files,
                                      const std::filesystem::path& path);

REPRISE_DETAIL_ENTRY std::filesystem::path weights_path_of(const OpenFile& file);
/// The plan for tensor inputs of these shapes, and the same with no graph.
REPRISE_DETAIL_ENTRY Plan plan_for(const OpenFile& file, std::span<const Shape> inputs);
REPRISE_DETAIL_ENTRY Plan outline_for(const OpenFile& file, std::span<const Shape> inputs);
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
std::size_t best_target_for(std::span<const Target> targets, const LoadRequest& request) {
  const int device = request.device;
  return best_target(
      targets, text(B::name, ':', device),
      {B::architecture(device), static_cast<std::uint32_t>(B::multiprocessors(device))},
      request.fewer_multiprocessors);
}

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
