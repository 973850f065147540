#pragma once

#include <reprise/detail/base/atomic_file.hpp>
#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/detail/format/blob_order.hpp>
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
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Fills `out`, which is never empty, with the bytes of a buffer from `offset`.
using ReadBuffer =
    std::function<void(std::size_t buffer, std::uint64_t offset, std::span<std::byte> out)>;

/// The buffers of a file, of which several targets may have the same one.
struct StoredBuffers {
  std::vector<Buffer> buffers;
  /// For each target, the place here of each of its buffers. No target has one twice.
  std::vector<std::vector<std::size_t>> places;
  ReadBuffer read;
};

struct WriteOptions {
  bool safetensors = false;  ///< Puts the weights in a file of their own, beside the JSON.
};

namespace file_format {

/// Loading pins a chunk's worth of memory for each thread, and has a fixed cost for each chunk. So
/// chunks grow with the file, from 192 KiB to 1.5 MiB.
inline std::size_t chunk_bytes_for(const std::vector<Buffer>& buffers) {
  std::uint64_t total = 0;
  for (const Buffer& buffer : buffers) {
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
inline void write_document(AtomicFile& file, Packages packages, const StoredBuffers& stored,
                           const std::optional<WrittenWeights>& weights) {
  const BlobOrder order(packages, stored.places, stored.buffers.size());
  const std::string head =
      encode_head(packages, order.used(), weights ? std::optional(weights->record) : std::nullopt);
  const DocumentSize extent = scan(head + '}', Ends::searched).extent;  // as a reader will
  file.append(head);
  BlobWriter writer(file, extent, chunk_bytes_for(stored.buffers));
  const auto add_buffer = [&](std::size_t i) {
    if (weights && weights->blobs.contains(i)) return writer.add_weight(weights->blobs.at(i));
    writer.add_buffer(stored.buffers[i].bytes(),
                      [&](std::uint64_t at, std::span<std::byte> out) { stored.read(i, at, out); });
  };
  for (const BlobOrder::Contents& contents : order.contents())
    std::visit(Overloaded{[&](const Bytes* bytes) { writer.add(*bytes); }, add_buffer}, contents);

  // A target's checksum covers its blobs' checksums, so it is known only now.
  const std::vector<Blob> all = std::move(writer).finish();
  const std::vector<std::size_t> places = checksum_places(head);
  for (std::size_t i = 0; i < packages.size(); ++i) {
    std::vector<Blob> used;
    for (const std::size_t blob : order.used()[i]) used.push_back(all[blob]);
    file.overwrite(places.at(i),
                   hex(checksum(*packages[i], used, place_for_variants(packages)), 8));
  }
}

}  // namespace file_format

/// Writes an executable's file, and makes missing folders. Whatever goes wrong, an earlier file at
/// `path` stays whole, and so do its weights. Throws `CaptureError` for a host node,
/// `ArgumentError` for text that is not UTF-8, `FormatError` for a package that is invalid or past
/// a limit, `Error` if the system refuses, and whatever `read_buffer` throws.
inline void write_targets(const std::filesystem::path& path, file_format::Packages packages,
                          const StoredBuffers& stored, const WriteOptions& options) {
  using namespace file_format;
  for (const Package* package : packages) naming_path(path, [&] { check_savable(*package); });

  std::optional<AtomicFile> weights_file;
  std::optional<WrittenWeights> weights;
  const std::vector<std::size_t> order = weights_in_order(stored.buffers);
  if (options.safetensors && !order.empty()) {
    const auto header =
        naming_path(path, [&] { return safetensors_header(stored.buffers, order); });
    weights = write_safetensors(weights_file.emplace(path), header, stored.buffers, order,
                                chunk_bytes_for(stored.buffers), stored.read);
  }
  AtomicFile file(path);
  naming_path(path, [&] { write_document(file, packages, stored, weights); });
  // A weights file is named for its contents, so committing it first leaves the earlier document
  // and its weights intact.
  if (weights_file && weights) weights_file->commit_as(weights->record.file);
  file.commit();
}

/// The same for a file of one target.
inline void write_file(const std::filesystem::path& path, const Package& package,
                       const ReadBuffer& read_buffer, const WriteOptions& options = {}) {
  StoredBuffers stored{
      package.buffers, {std::vector<std::size_t>(package.buffers.size())}, read_buffer};
  std::iota(stored.places[0].begin(), stored.places[0].end(), std::size_t{0});
  const Package* const only = &package;
  write_targets(path, {&only, 1}, stored, options);
}

}  // namespace reprise::inline REPRISE_ABI::detail
