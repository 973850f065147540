#pragma once

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/format/binary_variants.hpp>
#include <reprise/detail/format/blob_writer.hpp>
#include <reprise/detail/format/checksum.hpp>
#include <reprise/detail/format/encode.hpp>
#include <reprise/detail/format/lift.hpp>
#include <reprise/detail/format/safetensors.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/validate.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Fills `out`, which is never empty, with the bytes of `Package::buffers[buffer]` from `offset`.
using ReadBuffer =
    std::function<void(std::size_t buffer, std::uint64_t offset, std::span<std::byte> out)>;

struct WriteOptions {
  bool safetensors = false;  ///< Puts the weights in a file of their own, beside the JSON.
};

namespace file_format {

/// Loading pins a chunk's worth of memory for each thread, and has a fixed cost for each chunk. So
/// chunks grow with the file, from 192 KiB to 1.5 MiB.
inline std::size_t chunk_bytes_for(const Package& package) {
  std::uint64_t total = 0;
  for (const Buffer& buffer : package.buffers) {
    if (buffer.role != Role::scratch) total += buffer.bytes();
  }
  return zero_block_bytes * std::clamp<std::uint64_t>(std::bit_floor(total >> 25), 4, 32);
}

/// Refuses whatever a reader would, so that a file that loads is never replaced by one that does
/// not.
inline void check_savable(const Package& package) {
  for (const SavedFunction& function : package.functions) {
    for (const Variant& variant : *function.variants) {
      if (const auto node = first_host_node(variant.first.graph))
        throw CaptureError(text("node ", *node, " is a host callback, which no file can hold"));
    }
  }
  validate(package);
  for (const Module& module : package.code.modules) check_cubin(*module.image);
}

/// Runs a step, and adds the path to the message of any error about the package.
template <class Step>
auto naming_path(const std::filesystem::path& path, Step step) {
  const auto message = [&](const Error& error) {
    return text("cannot save '", path.string(), "': ", error.what());
  };
  try {
    return step();
  } catch (const CaptureError& error) {
    throw CaptureError(message(error));
  } catch (const FormatError& error) {
    throw FormatError(message(error));
  } catch (const ArgumentError& error) {
    throw ArgumentError(message(error));
  }
}

/// Writes the document. The buffers in `weights` are in the weights file already.
inline void write_document(AtomicFile& file, const std::string& head, const Package& package,
                           const ReadBuffer& read_buffer,
                           const std::map<std::size_t, Blob>& weights) {
  const DocumentSize extent = scan(head + '}', Ends::searched).extent;  // as a reader will
  file.append(head);
  BlobWriter blobs(file, extent, chunk_bytes_for(package));
  for (const Module& module : package.code.modules) blobs.add(*module.image);
  for (std::size_t i = 0; i < package.buffers.size(); ++i) {
    if (const auto weight = weights.find(i); weight != weights.end()) {
      blobs.add_weight(weight->second);
      continue;
    }
    blobs.add_buffer(package.buffers[i].bytes(),
                     [&](std::uint64_t at, std::span<std::byte> out) { read_buffer(i, at, out); });
  }
  const VariantsIn variants_in = place_for_variants(package);
  for (const SavedFunction& function : package.functions) {
    if (variants_in == VariantsIn::blobs) blobs.add(BinaryEncoder::encode(*function.variants));
    for_each_sample_blob(function, [&](const Bytes& bytes) { blobs.add(bytes); });
  }

  // The target's checksum covers the blobs' checksums, so it is known only now.
  const std::uint32_t crc = checksum(package, std::move(blobs).finish(), variants_in);
  file.overwrite(head.rfind(hex(0, 8)), hex(crc, 8));
}

}  // namespace file_format

/// Writes an executable's file, and makes missing folders. Whatever goes wrong, an earlier file at
/// `path` stays whole, and so do its weights. Throws `CaptureError` for a host node,
/// `ArgumentError` for text that is not UTF-8, `FormatError` for a package that is invalid or past
/// a limit, `Error` if the system refuses, and whatever `read_buffer` throws.
inline void write_file(const std::filesystem::path& path, const Package& package,
                       const ReadBuffer& read_buffer, const WriteOptions& options = {}) {
  using namespace file_format;
  naming_path(path, [&] { check_savable(package); });

  std::optional<AtomicFile> weights_file;
  WrittenWeights weights;
  const std::vector<std::size_t> order = weights_in_order(package.buffers);
  if (options.safetensors && !order.empty()) {
    const auto header =
        naming_path(path, [&] { return safetensors_header(package.buffers, order); });
    weights = write_safetensors(weights_file.emplace(path), header, package.buffers, order,
                                chunk_bytes_for(package), read_buffer);
  }
  const auto record = weights_file ? std::optional(weights.record) : std::nullopt;
  const std::string head = naming_path(path, [&] { return encode_head(package, record); });
  AtomicFile file(path);
  naming_path(path, [&] { write_document(file, head, package, read_buffer, weights.blobs); });
  // A weights file is named for its contents, so committing it first leaves the earlier document
  // and its weights intact.
  if (weights_file) weights_file->commit_as(weights.record.file);
  file.commit();
}

}  // namespace reprise::inline REPRISE_ABI::detail
