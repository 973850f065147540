#pragma once

// An executable as plain data. Compiling fills it from the process and loading
// from a file; one instantiator runs it either way.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/series.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>
#include <reprise/signature.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise::detail {

/// Where a relocated word gets its value.
enum class Source : std::uint8_t {
  input,        ///< The address of input `index`; for a scalar, its bits.
  scalar_high,  ///< The upper 32 bits of scalar input `index`.
  output,       ///< The address of output `index`.
  scratch,      ///< The address of the lane's scratch arena.
  buffer,       ///< The address of `Program::buffers[index]`.
  seed,         ///< The generator's seed.
  draw,         ///< The generator's offset when the call began.
};

/// The 8 bytes at `offset` in a node's parameters are the source's value plus
/// `addend`.
struct Relocation {
  std::uint32_t node = 0;
  std::uint32_t offset = 0;
  Source source = Source::input;
  std::uint32_t index = 0;  ///< 0 where the source has none.
  std::int64_t addend = 0;
  bool operator==(const Relocation&) const = default;
};

/// The work for one shape.
struct Plan {
  Graph graph;                          ///< Relocated words are zero here.
  std::vector<Relocation> relocations;  ///< Sorted by node, then offset.
  std::vector<Shape> outputs;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t draws = 0;  ///< How far a call advances the generator.
  bool operator==(const Plan&) const = default;
};

/// One number of a plan, counted as `for_each_field` visits them, over a
/// variant's shapes.
struct VaryingField {
  std::uint64_t field = 0;
  Series values;
  bool operator==(const VaryingField&) const = default;
};

/// The shapes that share kernels, topology and pointer layout, and so differ
/// only in numbers.
struct Variant {
  Plan first;                           ///< The plan of the variant's first shape.
  std::vector<VaryingField> varying{};  ///< Sorted by field.
  bool operator==(const Variant&) const = default;
};

enum class Role : std::uint8_t {
  weight,
  state,
  scratch,  ///< A work area that cannot move to a lane's arena. It is saved as zeros.
};

/// The 8 bytes at `offset` in a buffer are the address of `Program::buffers[buffer]` plus `addend`.
/// A file holds zeros there.
struct StoredPointer {
  std::uint64_t offset = 0;
  std::uint32_t buffer = 0;
  std::int64_t addend = 0;
  bool operator==(const StoredPointer&) const = default;
};

/// A place in a `__device__` or `__constant__` variable of `Code::modules[module]`.
struct VariablePlace {
  std::uint32_t module = 0;
  std::string name;
  std::uint64_t offset = 0;
  bool operator==(const VariablePlace&) const = default;
};

/// Memory whose contents belong to the executable. Buffers may overlap, as
/// slices do.
struct Buffer {
  std::string name;  ///< Empty if the author did not declare it.
  Role role = Role::weight;
  DType dtype = DType::uint8;
  Shape shape;
  /// Where it lay when compiled. A loaded buffer keeps the low 32 bits, so that
  /// a scalar beside stale padding, which can read as an address in it,
  /// survives being relocated.
  Address address = 0;
  // `save` finds these two, and only `load` reads them.
  std::optional<VariablePlace> variable{};  ///< Where it lies instead, once loaded.
  std::vector<StoredPointer> pointers{};    ///< Sorted by offset, and disjoint.

  [[nodiscard]] std::uint64_t bytes() const {
    return static_cast<std::uint64_t>(shape.count()) * size_of(dtype);
  }
  bool operator==(const Buffer&) const = default;
};

/// What a sample's run left in one tensor.
struct Outcome {
  std::uint32_t crc32c = 0;
  Bytes contents{};  ///< Kept only where there is a tolerance, which no checksum can apply.
  bool operator==(const Outcome&) const = default;
};

/// One call that `verify` can repeat.
struct Sample {
  std::uint64_t shape = 0;
  /// For each input, bytes that are repeated or cut to fit it. None stand for zeros.
  std::vector<Bytes> inputs{};
  std::optional<double> tolerance{};
  /// For the outputs, the in-place inputs, and the named state that holds no pointers. `save`
  /// finds them, so a file's sample always has them and a compiled one never does.
  std::optional<std::vector<Outcome>> outcomes{};
  bool operator==(const Sample&) const = default;
};

/// Shapes are numbered row-major over the positions of the signature's
/// dimensions; a program with no dimensions has the one shape 0.
struct Program {
  std::string target;  ///< "cpu", or an architecture such as "sm_90".
  Signature signature;
  std::vector<Buffer> buffers;
  std::vector<Variant> variants;
  Series variant_of;                ///< For each shape, its variant.
  Series place_of;                  ///< For each shape, its position among that variant's shapes.
  std::uint64_t scratch_bytes = 0;  ///< The most that any shape needs.
  std::map<std::string, std::string> metadata;
  std::optional<Sample> sample{};
  bool operator==(const Program&) const = default;
};

}  // namespace reprise::detail
