#pragma once

// What the tests of executables share.

#include <reprise/executable.hpp>
#include <reprise/file.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "support/devices.hpp"

namespace reprise::test {

template <DeviceTag Tag>
using Floats = Tensor<float, Tag>;
using Values = std::vector<float>;

template <DeviceTag Tag>
Values values(const Floats<Tag>& tensor) {
  return tensor.to_vector();
}

template <DeviceTag Tag>
Values values(const Outputs<Tag>& outputs) {
  return reprise::as<float>(outputs).to_vector();
}

/// A path in a folder of its own, which goes with it.
class TemporaryFile {
 public:
  TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::string read() const;
  void write(const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

/// Whether a profiler or compute-sanitizer watches the device, so that there is no recorder.
template <DeviceTag Tag>
bool is_instrumented() {
  return GpuTag<Tag> && environment_sets("REPRISE_TEST_NO_RECORDER");
}

/// Skips the case if there is no recorder. So it, and those below, belong outside assertions.
template <DeviceTag Tag>
void require_saving() {
  require_device<Tag>();
  if (is_instrumented<Tag>()) REPRISE_SKIP("no recorder");
}

/// The running case's next file in the folder that an environment variable names, if it is set.
std::optional<std::filesystem::path> next_file_in(const char* variable);

/// The executable, saved and loaded. One process can leave the files for another to load.
template <DeviceTag Tag>
Executable<Tag> reloaded(const Executable<Tag>& executable, const SaveOptions& options = {}) {
  if (const auto earlier = next_file_in("REPRISE_TEST_LOAD_FROM"))
    return Executable<Tag>::load(*earlier);
  require_saving<Tag>();
  const TemporaryFile temporary;
  const auto path = next_file_in("REPRISE_TEST_SAVE_TO").value_or(temporary.path());
  executable.save(path, options);
  return Executable<Tag>::load(path);
}

/// Runs the rest of the case twice: on the executable as compiled, and saved and loaded.
template <DeviceTag Tag>
Executable<Tag> compiled_then_loaded(const Executable<Tag>& executable,
                                     const SaveOptions& options = {}) {
  const bool loaded = GENERATE(false, true);
  return loaded ? reloaded(executable, options) : executable;
}

}  // namespace reprise::test
