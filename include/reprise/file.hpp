#pragma once

// Defines `Executable::save` and `Executable::load`. It is a header of its own because it brings in
// nlohmann_json, which is slow to compile under nvcc.

#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/package/loading.hpp>
#include <reprise/detail/package/saving.hpp>
#include <reprise/device.hpp>
#include <reprise/executable.hpp>

#include <filesystem>
#include <memory>

namespace reprise::detail {

template <Backend B>
struct Files<B> {
  static void save(Engine<B>& engine, const std::filesystem::path& path,
                   const SaveOptions& options) {
    const Profiled range("save");
    if (!options.uses_no_textures) refuse_textures<B>();
    save_engine(engine, path, options.sample, {.safetensors = options.safetensors});
  }

  template <DeviceTag Tag, class Source>
  static std::shared_ptr<Engine<B>> load(const Source& source, const LoadOptions<Tag>& options) {
    const Profiled range("load");
    const FileReader file(source);  // first, so that damaged code never reaches the driver
    return load_engine<B>(file, (options.device ? *options.device : Device<Tag>()).index());
  }
};

}  // namespace reprise::detail
