#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/format/reader.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// Reads any part of a target's buffers. It keeps the last chunk, so reading in order is quick.
class BufferReader {
 public:
  explicit BufferReader(const FileReader& file) : file_(&file) {}

  void read(std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
    const std::vector<Chunk>& chunks = file_->chunks(buffer);
    while (!out.empty()) {
      const Chunk& chunk = *(std::ranges::upper_bound(chunks, offset, {}, &Chunk::offset) - 1);
      const std::size_t count =
          std::min<std::uint64_t>(out.size(), chunk.offset + chunk.bytes - offset);
      if (chunk.crc32c) {
        std::copy_n(decoded(buffer, chunk).data() + (offset - chunk.offset), count, out.data());
      } else {
        std::fill_n(out.data(), count, std::byte{0});
      }
      offset += count;
      out = out.subspan(count);
    }
  }

  /// Calls `visit(bytes, offset)` with each piece of a part of a buffer, while that returns true.
  /// Returns whether it always did.
  template <class Visit>
  bool all_of(std::size_t buffer, Range part, Visit visit) {
    Bytes piece;
    for (std::uint64_t at = 0; at < part.bytes; at += piece.size()) {
      piece.resize(std::min<std::uint64_t>(part.bytes - at, max_chunk_bytes));
      read(buffer, part.base + at, piece);
      if (!visit(piece, at)) return false;
    }
    return true;
  }

 private:
  const Bytes& decoded(std::size_t buffer, const Chunk& chunk) {
    if (last_ == &chunk) return contents_;
    last_ = nullptr;
    contents_.resize(chunk.bytes);
    file_->read(buffer, chunk, contents_);
    last_ = &chunk;
    return contents_;
  }

  const FileReader* file_;
  const Chunk* last_ = nullptr;
  Bytes contents_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
