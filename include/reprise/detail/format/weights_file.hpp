#pragma once

// Finds the weights file that a document names. Its header is checked but never parsed: the
// document says where each blob lies.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/base/wrong_file.hpp>
#include <reprise/detail/format/document.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace reprise::inline REPRISE_ABI::detail::file_format {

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
      file_ = ByteSource(real);
    } catch (const Error& error) {
      refuse(text("cannot be read: ", error.what()));
    }
    noticing_change([&] { check_against(record); });
  }

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  /// Fills `out` with the bytes from `at` on. Throws `FormatError` unless they have this checksum.
  void read(std::uint64_t at, std::span<std::byte> out, std::uint32_t crc) const {
    noticing_change([&] {
      file_.read(at, out);
      if (crc32c(out) == crc) return;
      refuse(text("was changed between bytes ", at, " and ", at + out.size()));
    });
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw FormatError(text("its weights file '", path_.string(), "' ", problem,
                           "; copy the two files together, or save them again"));
  }

  /// Any check can fail on a file that is being rewritten, and then that is the cause to report.
  template <class Step>
  void noticing_change(Step step) const {
    try {
      step();
    } catch (const FormatError&) {
      if (!file_.has_changed()) throw;
      throw FormatError(text("its weights file '", path_.string(), "' ", ByteSource::changed));
    }
  }

  void check_against(const WeightsRecord& record) const {
    if (file_.size() != record.bytes) {
      if (const auto problem = stand_in_problem(file_))
        throw FormatError(text("its weights file '", path_.string(), "' ", *problem));
      refuse(text("has ", counted(file_.size(), "byte"), ", not ", record.bytes));
    }
    if (header_checksum() != record.header_crc32c) refuse("has a header that was changed");
  }

  /// The checksum of all that precedes the first tensor, or none if its length is impossible.
  [[nodiscard]] std::optional<std::uint32_t> header_checksum() const {
    Bytes piece(8);
    if (file_.size() < piece.size()) return std::nullopt;
    file_.read(0, piece);
    const std::uint64_t length = read_at(piece, 0);
    if (length > std::min(file_.size() - 8, limits::head_bytes)) return std::nullopt;
    std::uint32_t crc = crc32c(piece);
    // A damaged length can be a gigabyte, so the header is read in pieces.
    for (std::uint64_t at = 0; at < length; at += piece.size()) {
      piece.resize(std::min(length - at, std::uint64_t{64} << 10));
      file_.read(8 + at, piece);
      crc = crc32c(piece, crc);
    }
    return crc;
  }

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
  ByteSource file_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
