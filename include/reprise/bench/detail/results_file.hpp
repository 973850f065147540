#pragma once

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/descriptor.hpp>
#include <reprise/error.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// The file that `--benchmark_out` names. An earlier file stays intact until `write` replaces it.
class ResultsFile {
 public:
  /// Throws `Error` for a path that cannot be written, before any benchmark has run. It creates no
  /// folder.
  explicit ResultsFile(std::filesystem::path path) : path_{std::move(path)} {
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::status(path_, ignored);
    if (exists(status) && !is_regular_file(status)) {
      stream_.open(path_);
      require(stream_.is_open());
      return;
    }
    require(::access((path_.parent_path() / ".").c_str(), W_OK) == 0);
    require(!exists(status) || ::access(path_.c_str(), W_OK) == 0);
    file_.emplace(path_);
  }

  /// Call this once. Throws `Error` if not all of `contents` was written.
  void write(std::string_view contents) {
    if (file_) {
      file_->append(contents);
      file_->commit();
    } else if (!(stream_ << contents).flush()) {
      throw Error{"could not write the results to '" + path_.string() + '\''};
    }
  }

 private:
  /// `errno` has the cause of a failure.
  void require(bool succeeded) const {
    if (!succeeded) {
      const std::string cause = reprise::detail::system_cause();
      throw Error{"cannot open '" + path_.string() + "' for writing: " + cause +
                  "; check --benchmark_out"};
    }
  }

  std::filesystem::path path_;
  std::optional<reprise::detail::AtomicFile> file_;
  std::ofstream stream_;  // for a pipe or a device, which cannot be replaced
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
