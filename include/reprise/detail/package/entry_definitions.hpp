#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/bind.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/package/load.hpp>
#include <reprise/detail/package/save.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/detail/runtime/shape_matcher.hpp>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace reprise::detail {

// NOLINTBEGIN(misc-definitions-in-headers): they are inline, or else src/ compiles them once

REPRISE_DETAIL_ENTRY std::shared_ptr<const FileReader> open_file(
    const std::filesystem::path& path) {
  return std::make_shared<const FileReader>(path);
}

REPRISE_DETAIL_ENTRY std::shared_ptr<const FileReader> open_file(std::span<const std::byte> bytes) {
  return std::make_shared<const FileReader>(bytes);
}

REPRISE_DETAIL_ENTRY const Package& package_of(const FileReader& file) noexcept {
  return file.package();
}

REPRISE_DETAIL_ENTRY std::filesystem::path weights_path_of(const FileReader& file) {
  return file.weights_path();
}

REPRISE_DETAIL_ENTRY Plan plan_for(const FileReader& file, std::span<const Shape> inputs) {
  const Function& function = file.package().only_function();
  return checked_plan(function, file.package().buffers.size(),
                      check_shapes(function.signature, inputs));
}

// NOLINTEND(misc-definitions-in-headers)

template <Backend B>
void PackageEntry<B>::save(Engine<B>& engine, const std::filesystem::path& path,
                           const SaveOptions& options) {
  save_engine(engine, path, options);
}

template <Backend B>
std::shared_ptr<Engine<B>> PackageEntry<B>::load(const FileReader& file,
                                                 const LoadRequest& request) {
  return load_engine<B>(file, request);
}

}  // namespace reprise::detail
