#pragma once

// Finds a document's blobs, and decodes them.

#include <reprise/detail/base/byte_source.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/base64.hpp>
#include <reprise/detail/format/document.hpp>
#include <reprise/detail/format/json_value.hpp>
#include <reprise/detail/format/lift.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

inline Chunk find_chunk(JsonValue in, const Blob& blob, Document& document) {
  Chunk chunk;
  chunk.offset = blob.bytes;
  if (const std::optional<JsonValue> zeros = in.find("zeros")) {
    chunk.bytes = zeros->integer<std::uint64_t>();
    if (chunk.bytes == 0) zeros->refuse("is 0");
    return chunk;
  }
  in.read("bytes", chunk.bytes);
  chunk.crc32c = in["crc32c"].hexadecimal<std::uint32_t>();
  if (chunk.bytes == 0 || chunk.bytes > max_chunk_bytes) {
    in.refuse(text("has ", chunk.bytes, " bytes, not 1 to ", max_chunk_bytes));
  }
  if (blob.weights_offset) return chunk;
  chunk.base64 = document.take_base64(in["base64"]);
  if (chunk.base64.size < base64_length(chunk.bytes)) {
    in.refuse(text("has too little base64 for ", counted(chunk.bytes, "byte")));
  }
  return chunk;
}

/// The blobs, not yet decoded. `weights_bytes` is the size of the weights file, or 0.
inline std::vector<Blob> list_blobs(Document& document, std::uint64_t weights_bytes) {
  std::size_t index = 0;
  // Blobs may not total more than the weights file, or small files could demand unlimited reading.
  std::uint64_t unclaimed = weights_bytes;
  return document.root()["blobs"].list([&](JsonValue in) {
    Blob blob{index++};
    const std::optional<JsonValue> offset = in.find("weights_offset");
    if (offset) blob.weights_offset = offset->integer<std::uint64_t>();
    for (const JsonValue& each : in["chunks"].items()) {
      const Chunk& chunk = blob.chunks.emplace_back(find_chunk(each, blob, document));
      if (__builtin_add_overflow(blob.bytes, chunk.bytes, &blob.bytes)) each.refuse("is too long");
    }
    if (in["bytes"].integer<std::uint64_t>() != blob.bytes) {
      in["bytes"].refuse(text("is not the ", blob.bytes, " that the chunks hold"));
    }
    if (offset && (weights_bytes == 0 || blob.bytes > weights_bytes ||
                   *blob.weights_offset > weights_bytes - blob.bytes)) {
      in.refuse("lies in no weights file");
    }
    if (offset && __builtin_sub_overflow(unclaimed, blob.bytes, &unclaimed)) {
      in.refuse("and those before it hold more than the weights file does");
    }
    return blob;
  });
}

/// The blobs that `target` uses, in the order in which `checksum` takes them.
inline std::vector<Blob> blobs_of(JsonValue target, const std::vector<Blob>& all,
                                  const Document& document) {
  std::vector<Blob> used;
  // Each blob may be used once, or a small file could demand unlimited memory.
  std::vector<bool> taken(all.size());
  const auto take = [&](JsonValue user) {
    const auto index = user["blob"].integer<std::size_t>();
    if (index >= all.size()) user.refuse(text("uses blob ", index, " of ", all.size()));
    if (taken[index]) user.refuse(text("uses blob ", index, ", which is another's"));
    taken[index] = true;
    used.push_back(all[index]);
  };
  const auto take_all = [&](JsonValue users) {
    for (const JsonValue& user : users.items()) take(user);
  };
  take_all(target["modules"]);
  take_all(target["buffers"]);
  for (const JsonValue& function : document.lists(Feature::bundle)
                                       ? target["functions"].items()
                                       : std::vector<JsonValue>(1, target)) {
    if (document.variants_in() == VariantsIn::blobs) take(function["variants"]);
    const std::optional<JsonValue> sample = function.find("sample");
    if (!sample) continue;
    take_all((*sample)["inputs"]);
    if (sample->find("tolerance")) take_all((*sample)["outcomes"]);
  }
  return used;
}

/// Fills `out` from base64 that may have JSON escapes in it, and returns whether it was valid.
[[nodiscard]] inline bool decode_slice(const ByteSource& source, Slice base64,
                                       std::span<std::byte> out) {
  // Escapes only lengthen the text, so text of the exact length is not searched for them.
  if (const std::size_t plain = base64_length(out.size()); base64.size != plain) {
    constexpr std::size_t longest_escape = 6;
    return base64.size <= longest_escape * plain &&
           decode_base64(unescaped(source.read_text(base64.offset, base64.size)), out);
  }
  if (const auto bytes = source.in_memory()) {
    return decode_base64(as_text(bytes->subspan(base64.offset, base64.size)), out);
  }
  // A piece this small is still in the processor's cache when it is decoded. Its size is a multiple
  // of three, so only the last piece has padding.
  constexpr std::size_t piece_bytes = std::size_t{48} << 10;
  Bytes digits;
  for (std::size_t at = 0; at < out.size(); at += piece_bytes) {
    const std::span<std::byte> piece = out.subspan(at, std::min(piece_bytes, out.size() - at));
    digits.resize(base64_length(piece.size()));
    source.read(base64.offset + base64_length(at), digits);
    if (!decode_base64(as_text(digits), piece)) return false;
  }
  return true;
}

/// Decodes a chunk of `blob` that has base64 into `out`, which has its size. Throws `FormatError`
/// if it is damaged.
inline void decode_chunk(const ByteSource& source, const Blob& blob, const Chunk& chunk,
                         std::span<std::byte> out) {
  const auto refuse = [&](const std::string& problem) {
    throw FormatError(
        text("blobs[", blob.index, "].chunks[", &chunk - blob.chunks.data(), "] ", problem));
  };
  if (!decode_slice(source, chunk.base64, out)) {
    refuse(text("is not the base64 of ", counted(chunk.bytes, "byte")));
  }
  if (crc32c(out) != chunk.crc32c) refuse("does not match its checksum");
}

/// Decodes a whole blob into host memory. Every chunk must have base64, with no runs of zeros, so
/// that a file cannot take more memory than its own size.
inline Bytes decode_blob(const ByteSource& source, const Blob& blob) {
  for (const Chunk& chunk : blob.chunks) {
    if (!chunk.base64.empty()) continue;
    throw FormatError(text("blobs[", blob.index, "] leaves bytes out, as only a buffer's may"));
  }
  Bytes bytes(blob.bytes);
  for (const Chunk& chunk : blob.chunks) {
    decode_chunk(source, blob, chunk, std::span(bytes).subspan(chunk.offset, chunk.bytes));
  }
  return bytes;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
