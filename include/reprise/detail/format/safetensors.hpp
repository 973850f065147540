#pragma once

// Writes a package's weights as a safetensors file. weights_file.hpp reads it.

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/json_text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/package.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

/// The safetensors name of each `DType`, in order. It has no complex128, which is stored as pairs
/// of doubles.
inline constexpr std::array<std::string_view, dtype_names.size()> safetensors_dtypes{
    "BOOL", "I8",  "I16", "I32", "I64", "U8",      "U16",     "U32",     "U64", "F16",
    "BF16", "F32", "F64", "C64", "F64", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F4"};

/// A buffer's shape as safetensors counts it: in doubles for complex128, and in 4-bit values for
/// packed pairs.
inline std::vector<std::int64_t> safetensors_shape(const Buffer& buffer) {
  std::vector<std::int64_t> shape(buffer.shape.begin(), buffer.shape.end());
  if (buffer.dtype == DType::complex128) shape.push_back(2);
  if (buffer.dtype == DType::float4_e2m1fn_x2) {
    if (shape.empty()) shape.push_back(1);
    shape.back() *= 2;
  }
  return shape;
}

/// The weights among `buffers`, widest elements first: safetensors allows no padding, and this
/// order aligns them all.
inline std::vector<std::size_t> weights_in_order(const std::vector<Buffer>& buffers) {
  std::vector<std::size_t> order;
  for (std::size_t width = 16; width != 0; width /= 2) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (buffers[i].role == Role::weight && size_of(buffers[i].dtype) == width) order.push_back(i);
    }
  }
  return order;
}

/// All that comes before the first tensor.
inline std::string safetensors_header(const std::vector<Buffer>& buffers,
                                      const std::vector<std::size_t>& order) {
  constexpr std::string_view reserved = "__metadata__";
  std::set<std::string_view> taken{reserved};
  for (const std::size_t i : order) taken.insert(buffers[i].name);
  const auto numbers = [](const auto& items) {  // never strings, however large
    return json_array(items, [](auto number) { return std::to_string(number); });
  };

  std::set<std::string_view> given;  // targets may each have a weight of one name
  JsonObject tensors;
  std::uint64_t offset = 0;
  for (const std::size_t i : order) {
    const Buffer& buffer = buffers[i];
    std::string name = buffer.name;
    if (name.empty() || name == reserved || !given.insert(buffer.name).second) {
      name = text("buffer.", i);
      while (taken.contains(name)) name += '_';
    }
    JsonObject tensor;
    tensor.string("dtype", safetensors_dtypes.at(static_cast<std::size_t>(buffer.dtype)));
    tensor.json("shape", numbers(safetensors_shape(buffer)));
    tensor.json("data_offsets", numbers(std::array{offset, offset + buffer.bytes()}));
    tensors.json(name, tensor.str());
    offset += buffer.bytes();
  }
  std::string header = std::string(8, '\0') + tensors.str();
  header.resize(round_up(header.size(), 64), ' ');
  write_at(std::as_writable_bytes(std::span(header)), 0, std::uint64_t{header.size() - 8});
  return header;
}

/// Continues the 64-bit hash that names a weights file. Two files with one name would replace each
/// other, and a 32-bit checksum would collide too often.
inline std::uint64_t content_hash(std::span<const std::byte> bytes, std::uint64_t hash) {
  const auto add = [&hash](std::uint64_t word) {
    constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio
    word = (word ^ word >> 31) * odd;
    word = (word ^ word >> 29) * odd;
    hash = std::rotl(hash ^ word, 27) * odd;
  };
  const std::size_t whole = bytes.size() / 8 * 8;
  for (std::size_t at = 0; at < whole; at += 8) add(read_at(bytes, at));
  for (const std::byte byte : bytes.subspan(whole)) add(std::to_integer<std::uint64_t>(byte));
  add(bytes.size());
  return hash;
}

struct WrittenWeights {
  WeightsRecord record;
  std::map<std::size_t, Blob> blobs;  ///< By buffer.
};

/// `header` must be `safetensors_header(buffers, order)`. `read(buffer, offset, out)` fills `out`.
template <class Read>
WrittenWeights write_safetensors(AtomicFile& file, const std::string& header,
                                 const std::vector<Buffer>& buffers,
                                 const std::vector<std::size_t>& order, std::size_t chunk_bytes,
                                 const Read& read) {
  WrittenWeights written;
  std::uint64_t hash = 0;
  const auto append = [&](std::span<const std::byte> bytes) {
    file.append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    written.record.bytes += bytes.size();
    hash = content_hash(bytes, hash);
    return crc32c(bytes);
  };
  written.record.header_crc32c = append(std::as_bytes(std::span(header)));
  Bytes window;
  for (const std::size_t i : order) {
    Blob& blob = written.blobs[i];
    blob.bytes = buffers[i].bytes();
    blob.weights_offset = written.record.bytes;
    for (std::uint64_t at = 0; at < blob.bytes; at += chunk_bytes) {
      window.resize(std::min<std::uint64_t>(chunk_bytes, blob.bytes - at));
      read(i, at, std::span(window));
      blob.chunks.push_back({window.size(), append(window)});
    }
  }
  written.record.file = text("weights-", hex(hash, 16), weights_extension);
  return written;
}

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
