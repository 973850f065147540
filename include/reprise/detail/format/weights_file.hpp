#pragma once

// Finds the weights file that a document names. Its header is checked but never parsed: the
// document says where each blob lies.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/mapped_file.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace reprise::detail::file_format {

inline WeightsRecord decode_weights_record(JsonValue in) {
  WeightsRecord record;
  record.file = in["file"].string();
  constexpr std::size_t longest_name = 255;  // NAME_MAX
  if (!record.file.ends_with(weights_extension) || record.file.size() > longest_name ||
      record.file.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
    in["file"].refuse(text("is ", excerpt(record.file), ", not the plain name of a ",
                           weights_extension, " file"));
  }
  in.read("bytes", record.bytes);
  if (record.bytes > limits::file_bytes) in["bytes"].refuse("is past the limit for a file");
  record.header_crc32c = in["header_crc32c"].hexadecimal<std::uint32_t>();
  return record;
}

class WeightsFile {
 public:
  /// Throws `FormatError` unless the file is beside `document`, with the right size and header.
  WeightsFile(const std::filesystem::path& document, const WeightsRecord& record)
      : path_(find(document, record.file)) {
    const std::filesystem::path real = resolve(document);
    try {
      file_ = MappedFile(real);
    } catch (const Error& error) {
      refuse(text("cannot be read: ", error.what()));
    }
    const std::span<const std::byte> bytes = file_.bytes();
    if (is_lfs_pointer(as_text(bytes))) {
      throw FormatError(text("its weights file '", path_.string(),
                             "' is a Git LFS pointer, not the file itself; run 'git lfs pull'"));
    }
    if (bytes.size() != record.bytes) {
      refuse(text("has ", counted(bytes.size(), "byte"), ", not ", record.bytes));
    }
    if (bytes.size() < 8 || read_at(bytes, 0) > std::min(bytes.size() - 8, limits::head_bytes) ||
        crc32c(bytes.first(8 + read_at(bytes, 0))) != record.header_crc32c) {
      refuse("has a header that was changed");
    }
  }

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] const MappedFile& file() const noexcept { return file_; }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw FormatError(text("its weights file '", path_.string(), "' ", problem,
                           "; copy the two files together, or save them again"));
  }

 private:
  /// Looks beside the document and then, if that is a symbolic link, beside its target. Saving
  /// through a link puts the weights beside the target, but download caches link each file
  /// separately.
  static std::filesystem::path find(const std::filesystem::path& document,
                                    const std::string& name) {
    std::error_code ignored;
    std::filesystem::path beside = document.parent_path() / name;
    if (std::filesystem::exists(beside, ignored)) return beside;
    const std::filesystem::path target = std::filesystem::canonical(document, ignored);
    return target.empty() ? beside : target.parent_path() / name;
  }

  /// Resolves symbolic links. The weights must lie in the document's folder or, if the document is
  /// a link, in its target's.
  [[nodiscard]] std::filesystem::path resolve(const std::filesystem::path& document) const {
    std::error_code error;
    std::filesystem::path real = std::filesystem::canonical(path_, error);
    if (error) refuse("cannot be read: " + error.message());
    const std::filesystem::path folder = real.parent_path();
    if (folder != std::filesystem::canonical(document.parent_path() / ".", error) &&
        folder != std::filesystem::canonical(document, error).parent_path()) {
      refuse("is a link that leads out of the folder");
    }
    return real;
  }

  std::filesystem::path path_;
  MappedFile file_;
};

}  // namespace reprise::detail::file_format
