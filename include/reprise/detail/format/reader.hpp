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
#include <reprise/detail/program/targets.hpp>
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
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// One target of an executable's file. Opening checks all but the contents of buffers, which `read`
/// checks as it decodes them. It throws `FormatError` for contents that are damaged or something
/// else, and `Error` for a path that cannot be read. The package is a copy, and may outlive the
/// reader.
///
/// The file may be rewritten at any time. Checksums that were read on opening cover all that is
/// read later, so the reader gives either the contents that it opened or a `FormatError`.
class FileReader {
 public:
  /// Opens every target, or else only the one that is chosen.
  static std::vector<FileReader> open(const std::filesystem::path& path,
                                      const ChooseTarget& choose = {}) {
    const std::string name = text('\'', path.string(), '\'');
    ByteSource source;
    try {
      source = ByteSource(path);
    } catch (const Error& error) {
      throw Error(text("cannot load ", name, ": ", error.what(),
                       "; give the path of a file that Executable::save wrote"));
    }
    std::vector<FileReader> targets = FileReader(name, source).read_document(choose);
    if (const auto& record = targets.front().weights_record_) {
      targets.front().naming_file([&] { targets.front().weights_.emplace(path, *record); });
      for (FileReader& other : std::span(targets).subspan(1))
        other.weights_ = targets.front().weights_;
    }
    return targets;
  }

  /// `bytes` must outlive the readers.
  static std::vector<FileReader> open(std::span<const std::byte> bytes,
                                      const ChooseTarget& choose = {}) {
    const FileReader file(text("the ", counted(bytes.size(), "byte"), " given as a file"),
                          ByteSource(bytes));
    std::vector<FileReader> targets = file.read_document(choose);
    if (const auto& record = targets.front().weights_record_) {
      file.refuse(text("its weights are in the file '", record->file,
                       "' beside it; load it by its path, or save it without safetensors"));
    }
    return targets;
  }

  /// Both open the first target.
  explicit FileReader(const std::filesystem::path& path)
      : FileReader(std::move(open(path).front())) {}
  explicit FileReader(std::span<const std::byte> bytes)
      : FileReader(std::move(open(bytes).front())) {}

  /// The file, as messages name it.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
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
  FileReader(std::string name, ByteSource file) : name_(std::move(name)), file_(std::move(file)) {}

  template <class Step>
  void naming_file(Step step) const {
    try {
      step();
    } catch (const FormatError& error) {
      // Any check can fail on a file that is being rewritten, and then that is the cause to report.
      refuse(file_.has_changed() ? text("it ", ByteSource::changed) : error.what());
    }
  }

  [[nodiscard]] std::vector<FileReader> read_document(const ChooseTarget& choose) const {
    std::vector<FileReader> targets;
    const auto attempt = [&](file_format::Ends ends) {
      file_format::Document document(file_, ends);
      targets = file_format::reporting_damage([&] { return read_targets(document, choose); });
      return document.all_base64_taken();
    };
    naming_file([&] {
      constexpr std::size_t worth_predicting = 16384;
      try {
        if (file_.size() >= worth_predicting && attempt(file_format::Ends::predicted)) return;
      } catch (const FormatError&) {
        // A wrong prediction may have caused the error, so try again by searching.
      }
      attempt(file_format::Ends::searched);
    });
    return targets;
  }

  std::vector<FileReader> read_targets(file_format::Document& document,
                                       const ChooseTarget& choose) const {
    const file_format::JsonValue root = document.root();
    std::vector<file_format::JsonValue> targets = root["targets"].items();
    if (targets.empty()) root["targets"].refuse("is empty");
    const bool is_alone = targets.size() == 1;
    const bool reads_all = is_alone || !choose;
    if (!reads_all)
      targets = {targets.at(choose(root["targets"].list(file_format::decode_target)))};

    FileReader blank = *this;
    if (document.lists(file_format::Feature::safetensors))
      blank.weights_record_ = file_format::decode_weights_record(root["weights"]);
    const std::vector<file_format::Blob> all =
        file_format::list_blobs(document, blank.weights_record_ ? blank.weights_record_->bytes : 0);
    std::vector<FileReader> readers(targets.size(), blank);
    std::vector<bool> is_used(all.size());
    for (std::size_t i = 0; i < targets.size(); ++i) {
      readers[i].package_ = file_format::decode_package(document, targets[i]);
      const std::vector<file_format::Blob> used = file_format::blobs_of(targets[i], all, document);
      readers[i].read_target(document, targets[i], used, is_alone);
      for (const file_format::Blob& blob : used) is_used[blob.index] = true;
    }
    if (reads_all) check_unused(all, is_used);
    return readers;
  }

  /// Checks the package, and gives it what the blobs hold.
  void read_target(const file_format::Document& document, file_format::JsonValue target,
                   const std::vector<file_format::Blob>& used, bool is_alone) {
    require_checksum(target, target["crc32c"],
                     file_format::checksum(package_, used, document.variants_in()));
    if (package_.context || (is_alone && document.lists(file_format::Feature::limits)) ||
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
  }

  static void require_checksum(file_format::JsonValue record, file_format::JsonValue saved,
                               std::uint32_t found) {
    if (saved.hexadecimal<std::uint32_t>() == found) return;
    record.refuse("does not match its checksum, so a value was changed after saving");
  }

  void check_unused(const std::vector<file_format::Blob>& all,
                    const std::vector<bool>& is_used) const {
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
