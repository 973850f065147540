#pragma once

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/format/binary_variants.hpp>
#include <reprise/detail/format/blobs.hpp>
#include <reprise/detail/format/checksum.hpp>
#include <reprise/detail/format/decode.hpp>
#include <reprise/detail/format/document.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/format/weights_file.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// An executable's file. Constructors check all but the contents of buffers, which `read` checks as
/// it decodes them. They throw `FormatError` for contents that are damaged or something else, and
/// `Error` for a path that cannot be read. The package is a copy, and may outlive the reader.
///
/// The file may be rewritten at any time. Checksums that were read on opening cover all that is
/// read later, so the reader gives either the contents that it opened or a `FormatError`.
class FileReader {
 public:
  explicit FileReader(const std::filesystem::path& path) : name_(text('\'', path.string(), '\'')) {
    try {
      file_ = ByteSource(path);
    } catch (const Error& error) {
      throw Error(text("cannot load ", name_, ": ", error.what(),
                       "; give the path of a file that Executable::save wrote"));
    }
    naming_file([&] {
      read_document();
      if (weights_record_) weights_.emplace(path, *weights_record_);
    });
  }

  /// `bytes` must outlive the reader.
  explicit FileReader(std::span<const std::byte> bytes)
      : name_(text("the ", counted(bytes.size(), "byte"), " given as a file")), file_(bytes) {
    naming_file([&] { read_document(); });
    if (weights_record_) {
      refuse(text("its weights are in the file '", weights_record_->file,
                  "' beside it; load it by its path, or save it without safetensors"));
    }
  }

  [[nodiscard]] const Package& package() const noexcept { return package_; }

  /// Empty unless the weights are in a file of their own.
  [[nodiscard]] std::filesystem::path weights_path() const {
    return weights_ ? weights_->path() : std::filesystem::path();
  }

  /// The chunks of `package().buffers[buffer]`.
  [[nodiscard]] const std::vector<file_format::Chunk>& chunks(std::size_t buffer) const {
    return buffers_.at(buffer).chunks;
  }

  /// Fills `out` with one of `chunks(buffer)` that is not a run of zeros, or throws `FormatError`.
  /// It is thread-safe.
  void read(std::size_t buffer, const file_format::Chunk& chunk, std::span<std::byte> out) const {
    const file_format::Blob& blob = buffers_[buffer];
    naming_file([&] {
      if (blob.weights_offset) {
        return weights_->read(*blob.weights_offset + chunk.offset, out, *chunk.crc32c);
      }
      file_format::reporting_damage([&] { file_format::decode_chunk(file_, blob, chunk, out); });
    });
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw FormatError(text("cannot load ", name_, ": ", problem));
  }

 private:
  template <class Step>
  void naming_file(Step step) const {
    try {
      step();
    } catch (const FormatError& error) {
      // Any check can fail on a file that is being rewritten, and then that is the cause to report.
      refuse(file_.has_changed() ? text("it ", ByteSource::changed) : error.what());
    }
  }

  void read_document() {
    const auto attempt = [&](file_format::Ends ends) {
      file_format::Document document(file_, ends);
      file_format::reporting_damage([&] { read_first_target(document); });
      return document.all_lifted_taken();
    };
    constexpr std::size_t worth_predicting = 16384;
    try {
      if (file_.size() >= worth_predicting && attempt(file_format::Ends::predicted)) return;
    } catch (const FormatError&) {
      // A wrong prediction may have caused the error, so try again by searching.
    }
    attempt(file_format::Ends::searched);
  }

  void read_first_target(file_format::Document& document) {
    const file_format::JsonValue root = document.root();
    const std::vector<file_format::JsonValue> targets = root["targets"].items();
    if (targets.empty()) root["targets"].refuse("is empty");
    const file_format::JsonValue target = targets.front();

    package_ = file_format::decode_package(document, target);
    weights_record_.reset();
    if (document.lists(file_format::Feature::safetensors)) {
      weights_record_ = file_format::decode_weights_record(root["weights"]);
    }
    const std::vector<file_format::Blob> all =
        file_format::list_blobs(document, weights_record_ ? weights_record_->bytes : 0);
    const std::vector<file_format::Blob> used = file_format::blobs_of(target, all, document);
    require_checksum(target, target["crc32c"],
                     file_format::checksum(package_, used, document.variants_in()));
    if (package_.context || document.lists(file_format::Feature::limits) ||
        target.find("context_crc32c")) {
      const file_format::JsonValue context = target["context"];  // throws if it is missing
      require_checksum(context, target["context_crc32c"], file_format::checksum(*package_.context));
    }

    auto next = used.begin();
    const auto take = [&] { return file_format::decode_blob(file_, *next++); };
    for (Module& each : package_.code.modules) {
      each.image = std::make_shared<const Bytes>(take());
      check_cubin(*each.image);
    }
    buffers_.assign(next, next + std::ssize(package_.buffers));
    next += std::ssize(buffers_);
    for (SavedFunction& function : package_.functions) {
      if (document.variants_in() == file_format::VariantsIn::blobs)
        function.variants.edit() = file_format::BinaryDecoder::decode(take());
      file_format::for_each_sample_blob(function, [&](Bytes& contents) { contents = take(); });
    }

    validate(package_);
    check_buffer_sizes();
    check_unused(all, used);
  }

  static void require_checksum(file_format::JsonValue record, file_format::JsonValue saved,
                               std::uint32_t found) {
    if (saved.hexadecimal<std::uint32_t>() == found) return;
    record.refuse("does not match its checksum, so a value was changed after saving");
  }

  void check_unused(const std::vector<file_format::Blob>& all,
                    const std::vector<file_format::Blob>& used) const {
    std::vector<bool> is_used(all.size());
    for (const file_format::Blob& blob : used) is_used[blob.index] = true;
    Bytes piece;
    for (const file_format::Blob& blob : all) {
      if (is_used[blob.index]) continue;
      for (const file_format::Chunk& chunk : blob.chunks) {
        if (chunk.base64.empty()) continue;
        piece.resize(chunk.bytes);
        file_format::decode_chunk(file_, blob, chunk, piece);
      }
    }
  }

  void check_buffer_sizes() const {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].bytes == package_.buffers[i].bytes()) continue;
      throw FormatError(text("buffer ", i, " has ", counted(package_.buffers[i].bytes(), "byte"),
                             ", and its blob has ", buffers_[i].bytes));
    }
  }

  std::string name_;
  ByteSource file_;
  std::optional<file_format::WeightsRecord> weights_record_;
  std::optional<file_format::WeightsFile> weights_;
  Package package_;
  std::vector<file_format::Blob> buffers_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
