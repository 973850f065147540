#pragma once

#include <reprise/detail/api/executable.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/device/profiled.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/device.hpp>
#include <reprise/load_options.hpp>
#include <reprise/saved_file.hpp>

#include <concepts>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
struct Files<B> {
  static void save(Engine<B>& engine, const std::filesystem::path& path,
                   const SaveOptions& options) {
    const Profiled range("save");
    PackageEntry<B>::save(engine, path, options);
  }

  static void save(const Members<B>& members, const std::filesystem::path& path,
                   const SaveOptions& options) {
    const Profiled range("save");
    PackageEntry<B>::save_bundle(members, path, options);
  }

  /// `source` is a `SavedFile`, or what one is made from.
  template <class Source, DeviceTag Tag>
  static std::shared_ptr<Engine<B>> load(const Source& source, const LoadOptions<Tag>& options) {
    const Profiled range("load");
    const OpenFile file =
        open(source, options);  // first, so that damaged code never reaches the driver
    require_one_function(file);
    return PackageEntry<B>::load(file, request_for(options)).front();
  }

  template <class Source, DeviceTag Tag>
  static Members<B> load_bundle(const Source& source, const LoadOptions<Tag>& options) {
    const Profiled range("load");
    const OpenFile file = open(source, options);
    return {file.names(), PackageEntry<B>::load(file, request_for(options))};
  }

  static Engines<B> clone(const Members<B>& members) {
    const Profiled range("clone");
    return PackageEntry<B>::clone(members);
  }

  static std::shared_ptr<Engine<B>> clone(const std::shared_ptr<Engine<B>>& engine) {
    return clone(Members<B>{std::vector<std::string>(1), Engines<B>(1, engine)}).front();
  }

 private:
  template <class Source, DeviceTag Tag>
  static OpenFile open(const Source& source, const LoadOptions<Tag>& options) {
    if constexpr (std::same_as<Source, SavedFile>) {
      return Inside::of(source);
    } else {
      return open_file(source, [&](std::span<const Target> targets) {
        return best_target_for<B>(targets, request_for(options));
      });
    }
  }

  template <DeviceTag Tag>
  static LoadRequest request_for(const LoadOptions<Tag>& options) {
    return {(options.device ? *options.device : Device<Tag>()).index(), options.verify,
            options.fewer_multiprocessors, options.early_launch};
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
