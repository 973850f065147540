#pragma once

#include <reprise/detail/api/executable.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/device/profiled.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/device.hpp>
#include <reprise/load_options.hpp>
#include <reprise/saved_file.hpp>

#include <filesystem>
#include <memory>
#include <optional>

namespace reprise::detail {

template <Backend B>
struct Files<B> {
  static void save(Engine<B>& engine, const std::filesystem::path& path,
                   const SaveOptions& options) {
    const Profiled range("save");
    PackageEntry<B>::save(engine, path, options);
  }

  /// `source` is a `SavedFile`, or what one is made from.
  template <class Source, DeviceTag Tag>
  static std::shared_ptr<Engine<B>> load(const Source& source, const LoadOptions<Tag>& options) {
    const Profiled range("load");
    const SavedFile file(source);  // first, so that damaged code never reaches the driver
    return PackageEntry<B>::load(*Inside::of(file),
                                 {(options.device ? *options.device : Device<Tag>()).index(),
                                  options.verify, options.fewer_multiprocessors});
  }
};

}  // namespace reprise::detail
