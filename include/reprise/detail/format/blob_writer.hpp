#pragma once

// Streams the end of a document: its blobs, a chunk at a time. blobs.hpp reads them.

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/base64.hpp>
#include <reprise/detail/format/document_size.hpp>
#include <reprise/detail/format/json_text.hpp>
#include <reprise/detail/format/schema.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// Runs of zeros are found in blocks of this size, since each run costs the loader a memset. It is
/// a multiple of 3, so that only a blob's last chunk has base64 padding.
inline constexpr std::size_t zero_block_bytes = std::size_t{48} << 10;
/// The shortest run of zeros that is left out at the end of a blob, where a block may be short.
inline constexpr std::size_t least_zero_run = std::size_t{4} << 10;

class BlobWriter {
 public:
  /// `head` measures what `file` already holds. Throws `FormatError` once a limit is passed.
  BlobWriter(AtomicFile& file, DocumentSize head, std::size_t chunk_bytes)
      : file_(&file), extent_(head), chunk_bytes_(chunk_bytes) {
    append(",\n  \"blobs\": [");
  }

  /// Writes a blob in full, zeros included.
  void add(std::span<const std::byte> bytes) {
    open(bytes.size());
    for (std::size_t at = 0; at < bytes.size(); at += chunk_bytes_) {
      put_data(bytes.subspan(at, std::min(chunk_bytes_, bytes.size() - at)));
    }
    close();
  }

  /// Writes a blob without its long runs of zeros. `read(offset, out)` fills `out`.
  template <class Read>
  void add_buffer(std::uint64_t bytes, Read read) {
    open(bytes);
    for (std::uint64_t at = 0; at < bytes; at += chunk_bytes_) {
      window_.resize(std::min<std::uint64_t>(chunk_bytes_, bytes - at));
      read(at, std::span(window_));
      put_around_zeros(window_);
    }
    close();
  }

  /// Lists the chunks of a blob that lies in the weights file.
  void add_weight(const Blob& blob) {
    open(blob.bytes, text("\n      \"weights_offset\": ", json_integer(*blob.weights_offset), ','));
    for (const Chunk& chunk : blob.chunks) put(chunk);
    close();
  }

  /// Closes the document, and returns what was written.
  std::vector<Blob> finish() && {
    append(blobs_.empty() ? "]\n}\n" : "\n  ]\n}\n");
    return std::move(blobs_);
  }

 private:
  static bool is_zero(std::span<const std::byte> bytes) {
    return bytes[0] == std::byte{} &&
           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
  }

  /// Writes `json`, and counts it against the limits. Any base64 must be in its last string, and no
  /// string may hold a comma or a bracket.
  void append(std::string_view json, std::size_t base64_bytes = 0) {
    extent_.bytes = file_->size() + json.size();
    extent_.base64_bytes += base64_bytes;
    for (const char c : json.substr(0, json.size() - base64_bytes)) {
      if (c == ',' || c == '[' || c == '{') ++extent_.items;
    }
    extent_.check();
    file_->append(json);
  }

  void open(std::uint64_t bytes, const std::string& more = "") {
    append(text(blobs_.empty() ? "" : ",", "\n    {\n      \"bytes\": ", json_integer(bytes), ',',
                more, "\n      \"chunks\": ["));
    blobs_.push_back({blobs_.size(), bytes});
  }

  void close() {
    end_zero_run();
    append(blobs_.back().chunks.empty() ? "]\n    }" : "\n      ]\n    }");
  }

  void put_around_zeros(std::span<const std::byte> bytes) {
    std::size_t done = 0;
    for (std::size_t at = 0; at < bytes.size(); at += zero_block_bytes) {
      const auto block = bytes.subspan(at, std::min(zero_block_bytes, bytes.size() - at));
      const bool in_run = at == done && zeros_ != 0;
      if (!(in_run || block.size() >= least_zero_run) || !is_zero(block)) continue;
      put_data(bytes.subspan(done, at - done));
      zeros_ += block.size();
      done = at + block.size();
    }
    put_data(bytes.subspan(done));
  }

  void put_data(std::span<const std::byte> data) {
    if (data.empty()) return;
    end_zero_run();
    put({data.size(), crc32c(data)}, data);
  }

  void end_zero_run() {
    if (zeros_ != 0) put({std::exchange(zeros_, 0), std::nullopt});
  }

  void put(const Chunk& chunk, std::span<const std::byte> data = {}) {
    std::vector<Chunk>& chunks = blobs_.back().chunks;
    line_.clear();  // g++ 12 wrongly warns of an overlap in `assign` at -O3
    line_.append(chunks.empty() ? "" : ",").append("\n        {");
    line_.append(chunk.crc32c ? "\"bytes\": " : "\"zeros\": ").append(json_integer(chunk.bytes));
    if (chunk.crc32c) line_.append(R"(, "crc32c": ")").append(hex(*chunk.crc32c, 8)).append("\"");
    if (!data.empty()) {
      append_base64(line_.append(R"(, "base64": ")"), data);
      line_ += '"';
    }
    append(line_ += '}', base64_length(data.size()));
    chunks.push_back(chunk);
  }

  AtomicFile* file_;
  DocumentSize extent_;
  std::size_t chunk_bytes_;
  std::vector<Blob> blobs_;
  std::uint64_t zeros_ = 0;  // the run that is still growing
  Bytes window_;
  std::string line_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
