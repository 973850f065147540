#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/descriptor.hpp>
#include <reprise/error.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace reprise::detail {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Whether this is the stub that Git LFS leaves in place of a large file that was not fetched.
inline bool is_lfs_pointer(std::string_view contents) {
  return contents.starts_with("version https://git-lfs");
}

/// A read-only memory mapping of a file. Copies share the mapping. The file may be deleted or
/// replaced meanwhile, but not truncated in place.
class MappedFile {
 public:
  MappedFile() = default;

  /// Throws `Error`, whose message gives the cause but not the path.
  explicit MappedFile(const std::filesystem::path& path) {
    const auto require = [&](bool holds, const char* cause = nullptr) {
      if (!holds) throw Error(cause != nullptr ? cause : system_cause());
    };
    // Without O_NONBLOCK, opening a pipe waits for a writer.
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    struct stat status{};
    require(file && ::fstat(file.get(), &status) == 0);
    require(!S_ISDIR(status.st_mode), "it is a folder");
    require(S_ISREG(status.st_mode), "it is a pipe or a device");
    const auto size = static_cast<std::size_t>(status.st_size);
    if (size == 0) return;  // mmap refuses a length of 0
    void* const base = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    require(base != MAP_FAILED);
    mapping_.reset(base, [size](void* address) { ::munmap(address, size); });
    size_ = size;
  }

  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {static_cast<const std::byte*>(mapping_.get()), size_};
  }

  /// Splits the mapping into `parts` equal parts, and drops number `part` from the page tables.
  /// Touching it again maps it again.
  void drop_pages(std::size_t part, std::size_t parts) const noexcept {
    const std::size_t share = round_up(size_ / parts + 1, std::size_t{2} << 20);
    if (part * share >= size_) return;
    ::madvise(static_cast<std::byte*>(mapping_.get()) + part * share,
              std::min(share, size_ - part * share), MADV_DONTNEED);
  }

 private:
  std::shared_ptr<void> mapping_;
  std::size_t size_ = 0;
};

}  // namespace reprise::detail
