#pragma once

#include <reprise/detail/base/descriptor.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Writes a file atomically: it appears at its path, complete, on `commit`, and otherwise not at
/// all. Failures throw `Error`, naming the path and the cause.
class AtomicFile {
 public:
  /// A temporary with no name vanishes even if the process is killed, but not every file system
  /// has them.
  enum class Temporary : std::uint8_t { unnamed_if_possible, named };

  /// Makes missing folders. If `path` is a link to a file, that file is the one replaced.
  explicit AtomicFile(std::filesystem::path path, Temporary kind = Temporary::unnamed_if_possible)
      : path_(std::move(path)) {
    struct stat earlier{};
    const bool replaces = ::stat(path_.c_str(), &earlier) == 0;
    if (!path_.has_filename()) fail("the path names no file");
    if (replaces && S_ISDIR(earlier.st_mode)) fail("it is a folder; give the path of a file");
    if (replaces && !S_ISREG(earlier.st_mode)) fail("it is a pipe or a device, not a file");

    std::error_code error;
    destination_ = replaces ? std::filesystem::canonical(path_, error)
                            : std::filesystem::absolute(path_, error);
    if (!error) std::filesystem::create_directories(destination_.parent_path(), error);
    if (error) fail(error.message());

    constexpr int flags = O_WRONLY | O_CLOEXEC;
    const mode_t mode = replaces ? earlier.st_mode & 0777 : 0666;
    if (kind == Temporary::unnamed_if_possible) {
      file_ = Descriptor(::open(destination_.parent_path().c_str(), flags | O_TMPFILE, mode));
    }
    if (!file_ || ::access(own_link().c_str(), F_OK) != 0) {
      take_temporary_name([&](const char* name) {
        const int number = ::open(name, flags | O_CREAT | O_EXCL, mode);
        if (number >= 0) file_ = Descriptor(number);
        return number >= 0;
      });
    }
    // Undoes the umask. This fails on a file system with no permissions, which is harmless.
    if (replaces) static_cast<void>(::fchmod(file_.get(), mode));
  }

  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  AtomicFile(AtomicFile&&) = delete;
  AtomicFile& operator=(AtomicFile&&) = delete;
  ~AtomicFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  void append(std::string_view data) {
    overwrite(size_, data);
    size_ += data.size();
  }

  void overwrite(std::uint64_t offset, std::string_view data) {
    while (!data.empty()) {
      const ssize_t written =
          ::pwrite(file_.get(), data.data(), data.size(), static_cast<off_t>(offset));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) fail(system_cause());
      data.remove_prefix(static_cast<std::size_t>(written));
      offset += static_cast<std::uint64_t>(written);
    }
  }

  void commit() {
    if (::fsync(file_.get()) != 0) fail(system_cause());
    if (temporary_.empty()) {  // only `rename` can replace a file, and it needs a name
      take_temporary_name([link = own_link()](const char* name) {
        return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail(system_cause());
    temporary_.clear();
    // If this fails, a power cut can bring back the earlier file, which is whole too.
    const Descriptor folder(::open(destination_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (folder) static_cast<void>(::fsync(folder.get()));
  }

  /// Commits under another name in the same folder.
  void commit_as(const std::string& name) {
    destination_.replace_filename(name);
    struct stat earlier{};
    if (::stat(destination_.c_str(), &earlier) == 0) {  // keep the replaced file's permissions
      static_cast<void>(::fchmod(file_.get(), earlier.st_mode & 0777));
    }
    commit();
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw Error(text("cannot save '", path_.string(), "': ", cause));
  }

  [[nodiscard]] std::string own_link() const { return text("/proc/self/fd/", file_.get()); }

  /// Calls `create` with one name after another until one is free, since other threads may be
  /// saving to the same folder.
  template <class Create>
  void take_temporary_name(const Create& create) {
    for (std::uint64_t attempt = 0;; ++attempt) {
      std::filesystem::path name =
          destination_.parent_path() / text(".reprise-", ::getpid(), '-', attempt, ".tmp");
      if (create(name.c_str())) {
        temporary_ = std::move(name);
        return;
      }
      if (errno != EEXIST) fail(system_cause());
    }
  }

  std::filesystem::path path_;  // as the caller spelled it
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
