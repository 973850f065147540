#pragma once

// Files are read with `pread`, and never mapped. Touching a mapping of a file that another process
// has truncated, as `cp` does, raises SIGBUS, and a library may not install a handler for that.

#include <reprise/detail/base/descriptor.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// An open file, or bytes in memory. Copies share the file, and any thread may read it.
class ByteSource {
 public:
  /// What a message says of a source once `has_changed` is true.
  static constexpr std::string_view changed =
      "changed while it was being read; try again once it is completely written";

  ByteSource() = default;

  /// `bytes` must outlive this and its copies.
  explicit ByteSource(std::span<const std::byte> bytes) : memory_(bytes), size_(bytes.size()) {}

  /// Throws `Error`, whose message gives the cause but not the path.
  explicit ByteSource(const std::filesystem::path& path) : file_(std::make_shared<File>()) {
    file_->path = path;
    // Without O_NONBLOCK, opening a pipe waits for a writer.
    file_->descriptor =
        Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!file_->descriptor || ::fstat(file_->descriptor.get(), &file_->opened) != 0) {
      throw Error(system_cause());
    }
    if (S_ISDIR(file_->opened.st_mode)) throw Error("it is a folder");
    if (!S_ISREG(file_->opened.st_mode)) throw Error("it is a pipe or a device");
    size_ = static_cast<std::uint64_t>(file_->opened.st_size);
  }

  /// The size that it had when it was opened.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// All of the bytes if they are in memory, so that a reader need not copy them.
  [[nodiscard]] std::optional<std::span<const std::byte>> in_memory() const noexcept {
    return file_ ? std::nullopt : std::optional(memory_);
  }

  /// Fills `out` with the bytes from `offset` on, which must lie within `size()`. Throws
  /// `FormatError` if the file no longer has them, and `Error` if the system cannot read them.
  void read(std::uint64_t offset, std::span<std::byte> out) const {
    if (!file_) {
      std::copy_n(memory_.data() + offset, out.size(), out.data());
      return;
    }
    while (!out.empty()) {
      const ssize_t count =
          ::pread(file_->descriptor.get(), out.data(), out.size(), static_cast<off_t>(offset));
      if (count > 0) {
        offset += static_cast<std::uint64_t>(count);
        out = out.subspan(static_cast<std::size_t>(count));
      } else if (count == 0) {
        file_->ended_early = true;
        throw FormatError(text("it ", changed));
      } else if (errno != EINTR) {
        const std::string cause = system_cause();
        throw Error(text("cannot read '", file_->path.string(), "': ", cause));
      }
    }
  }

  /// A copy of the `count` bytes from `offset` on, or of as many as there are.
  [[nodiscard]] std::string read_text(std::uint64_t offset, std::uint64_t count) const {
    std::string result(std::min(count, size_ - offset), '\0');
    read(offset, std::as_writable_bytes(std::span(result)));
    return result;
  }

  /// Whether the file has been written since it was opened. Some file systems keep coarse times, so
  /// this can miss a write that leaves the size as it was, and is no substitute for a checksum.
  [[nodiscard]] bool has_changed() const noexcept {
    if (!file_) return false;
    struct stat now{};
    if (file_->ended_early || ::fstat(file_->descriptor.get(), &now) != 0) return true;
    const struct stat& then = file_->opened;
    const auto differ = [](const timespec& a, const timespec& b) {
      return a.tv_sec != b.tv_sec || a.tv_nsec != b.tv_nsec;
    };
    // `cp -p` can put the old modification time back, but not the old status time. Deleting or
    // replacing the file moves that too, and leaves the open contents as they were.
    return now.st_size != then.st_size || differ(now.st_mtim, then.st_mtim) ||
           (now.st_nlink == then.st_nlink && differ(now.st_ctim, then.st_ctim));
  }

 private:
  struct File {
    std::filesystem::path path;
    Descriptor descriptor;
    struct stat opened{};
    std::atomic<bool> ended_early{false};
  };

  std::shared_ptr<File> file_;
  std::span<const std::byte> memory_;
  std::uint64_t size_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
