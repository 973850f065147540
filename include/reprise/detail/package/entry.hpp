#pragma once

// The entry points for `save`, `load` and `SavedFile`. See runtime/entry.hpp.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/save_options.hpp>
#include <reprise/shape.hpp>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace reprise::detail {

class FileReader;

/// Both overloads check the file as `FileReader` does, and start no device.
REPRISE_DETAIL_ENTRY std::shared_ptr<const FileReader> open_file(const std::filesystem::path& path);
REPRISE_DETAIL_ENTRY std::shared_ptr<const FileReader> open_file(std::span<const std::byte> bytes);

REPRISE_DETAIL_ENTRY const Package& package_of(const FileReader& file) noexcept;
REPRISE_DETAIL_ENTRY std::filesystem::path weights_path_of(const FileReader& file);
/// The plan for tensor inputs of these shapes.
REPRISE_DETAIL_ENTRY Plan plan_for(const FileReader& file, std::span<const Shape> inputs);

/// `LoadOptions`, with the tag taken out.
struct LoadRequest {
  int device = 0;
  bool verify = true;
  bool fewer_multiprocessors = false;
};

template <Backend B>
struct PackageEntry {
  static void save(Engine<B>& engine, const std::filesystem::path& path,
                   const SaveOptions& options);
  static std::shared_ptr<Engine<B>> load(const FileReader& file, const LoadRequest& request);
};

}  // namespace reprise::detail
