#pragma once

// What the writer and the reader agree on. docs/format.md describes the format; old files must
// always load, so none of these values may change.

#include <reprise/detail/program/package.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::file_format {

inline constexpr std::string_view format_name = "reprise.executable";
inline constexpr std::uint64_t format_version = 1;

/// Larger integers are written as strings, since many tools read numbers as doubles.
inline constexpr std::uint64_t max_exact_integer = (std::uint64_t{1} << 53) - 1;
/// Bounds the memory that decoding takes.
inline constexpr std::size_t max_chunk_bytes = std::size_t{3} << 20;

inline constexpr std::string_view weights_extension = ".safetensors";

// In the order of `Source`, `Role`, `Origin` and `Control`.
inline constexpr std::array<std::string_view, 7> source_names{
    "input", "scalar_high", "output", "scratch", "buffer", "seed", "draw"};
inline constexpr std::array<std::string_view, 3> role_names{"weight", "state", "scratch"};
inline constexpr std::array<std::string_view, 3> origin_names{"declared", "library", "undeclared"};
inline constexpr std::array<std::string_view, 5> control_names{"while", "end_while", "if", "else",
                                                               "end_if"};

inline std::string_view name_in_file(Control kind) {
  return control_names.at(static_cast<std::size_t>(kind));
}
inline std::string_view name_in_file(Source source) {
  return source_names.at(static_cast<std::size_t>(source));
}
inline std::string_view name_in_file(Role role) {
  return role_names.at(static_cast<std::size_t>(role));
}
inline std::string_view name_in_file(Origin origin) {
  return origin_names.at(static_cast<std::size_t>(origin));
}

constexpr bool has_index(Source source) {
  return source != Source::arena && source != Source::seed && source != Source::draw;
}

/// One node of each kind that a file can hold, in the order of `Node::op`.
inline const std::array<Node, 5>& blank_nodes() {
  static const std::array<Node, 5> kinds{
      {{EmptyOp{}}, {KernelOp{}}, {CopyOp{}}, {FillOp{}}, {ControlOp{}}}};
  static_assert(kinds.size() + 1 == std::variant_size_v<decltype(Node::op)>,
                "reprise: list every kind of node but the host's");
  return kinds;
}

/// The targets of one file.
using Packages = std::span<const Package* const>;

/// Where a file has its functions' variants.
enum class VariantsIn : std::uint8_t { json, blobs };

/// Calls `visit` with each part of a function's sample that is a blob, in the file's order.
template <class MaybeConstFunction, class Visit>
void for_each_sample_blob(MaybeConstFunction& function, Visit visit) {
  if (!function.sample) return;
  for (auto& input : function.sample->inputs) visit(input);
  if (!function.sample->tolerance) return;
  for (auto& outcome : function.outcomes) visit(outcome.contents);
}

/// Where a string lies in a document, without its quotes.
struct Slice {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] bool empty() const noexcept { return size == 0; }
};

/// A piece of a blob that can be decoded and checked by itself.
struct Chunk {
  std::uint64_t bytes = 0;
  std::optional<std::uint32_t> crc32c;  ///< None for a run of zeros, which is not stored.
  // Only reading fills these.
  std::uint64_t offset = 0;  ///< In its blob.
  Slice base64{};            ///< That text may have JSON escapes in it.
};

/// The contents of a module, a buffer, a function's variants or a part of its sample.
struct Blob {
  std::size_t index = 0;  ///< Its place in the file's list.
  std::uint64_t bytes = 0;
  std::vector<Chunk> chunks{};
  std::optional<std::uint64_t> weights_offset{};  ///< Where it starts, if in the weights file.
};

/// What a document says of its weights file.
struct WeightsRecord {
  std::string file;
  std::uint64_t bytes = 0;
  std::uint32_t header_crc32c = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail::file_format
