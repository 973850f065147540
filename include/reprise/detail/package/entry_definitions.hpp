#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/format/merger.hpp>
#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/clone.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/package/load.hpp>
#include <reprise/detail/package/save.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/detail/runtime/shape_matcher.hpp>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

inline OpenFile with_all_functions(std::vector<FileReader> readers) {
  std::vector<OpenTarget> targets;
  for (FileReader& each : readers) {
    const auto reader = std::make_shared<const FileReader>(std::move(each));
    targets.push_back({reader, &reader->package()});
  }
  return {targets.front(), targets.front().package->functions, targets};
}

// NOLINTBEGIN(misc-definitions-in-headers): they are inline, or else src/ compiles them once

REPRISE_DETAIL_ENTRY OpenFile open_file(const std::filesystem::path& path,
                                        const ChooseTarget& choose) {
  return with_all_functions(FileReader::open(path, choose));
}

REPRISE_DETAIL_ENTRY OpenFile open_file(std::span<const std::byte> bytes,
                                        const ChooseTarget& choose) {
  return with_all_functions(FileReader::open(bytes, choose));
}

REPRISE_DETAIL_ENTRY void merge_files(std::span<const std::filesystem::path> files,
                                      const std::filesystem::path& path) {
  if (files.empty()) throw ArgumentError("merge was given no files");
  file_format::Merger merger;
  for (const std::filesystem::path& file : files) {
    for (FileReader& target : FileReader::open(file)) merger.add(std::move(target));
  }
  merger.write(path);
}

REPRISE_DETAIL_ENTRY std::filesystem::path weights_path_of(const OpenFile& file) {
  return file.reader->weights_path();
}

REPRISE_DETAIL_ENTRY Plan plan_for(const OpenFile& file, std::span<const Shape> inputs) {
  const SavedFunction& function = file.function();
  return checked_plan(function, view_count(*file.package, function),
                      check_shapes(function.signature, inputs));
}

REPRISE_DETAIL_ENTRY Plan outline_for(const OpenFile& file, std::span<const Shape> inputs) {
  const SavedFunction& function = file.function();
  return checked_outline(function, check_shapes(function.signature, inputs));
}

REPRISE_DETAIL_ENTRY void require_one_function(const OpenFile& file) {
  if (file.functions.size() == 1) return;
  file.reader->refuse(text("it is a bundle of the functions [", join(file.names(), std::identity{}),
                           "]; load it with Bundle::load"));
}

// NOLINTEND(misc-definitions-in-headers)

template <Backend B>
void PackageEntry<B>::save(Engine<B>& engine, const std::filesystem::path& path,
                           const SaveOptions& options) {
  save_engine(engine, path, options);
}

template <Backend B>
void PackageEntry<B>::save_bundle(const Members<B>& members, const std::filesystem::path& path,
                                  const SaveOptions& options) {
  save_engines(members, path, options);
}

template <Backend B>
Engines<B> PackageEntry<B>::load(const OpenFile& file, const LoadRequest& request) {
  const OpenFile best = file.only(file.targets[best_target_for<B>(file.devices(), request)]);
  return load_engines<B>(*best.reader, best.functions, request);
}

template <Backend B>
Engines<B> PackageEntry<B>::clone(const Members<B>& members) {
  return clone_engines(members);
}

}  // namespace reprise::inline REPRISE_ABI::detail
