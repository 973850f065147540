#pragma once

// The work for one shape, ready to be given addresses.

#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/tuning.hpp>
#include <reprise/shape.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Where a relocated word gets its value.
enum class Source : std::uint8_t {
  input,        ///< The address of input `index`; for a scalar, its bits.
  scalar_high,  ///< The upper 32 bits of scalar input `index`.
  output,       ///< The address of output `index`.
  arena,        ///< The address of the stream's arena, which holds the temporaries.
  buffer,       ///< The address of buffer `index`.
  seed,         ///< The generator's seed.
  draw,         ///< The generator's offset when the call began.
};

/// The 8 bytes at `offset` in a node's parameters are the source's value plus `addend`.
struct Relocation {
  std::uint32_t node = 0;
  std::uint32_t offset = 0;
  Source source = Source::input;
  std::uint32_t index = 0;  ///< 0 where the source has none.
  std::int64_t addend = 0;
  bool operator==(const Relocation&) const = default;
};

struct Plan {
  Graph graph;                          ///< Relocated words are zero here.
  std::vector<Relocation> relocations;  ///< Sorted by node, then offset.
  std::vector<Shape> outputs;
  std::uint64_t arena_bytes = 0;
  std::uint64_t draws = 0;         ///< How far a call advances the generator.
  std::optional<Tuning> tuning{};  ///< None unless it was optimized.
  bool operator==(const Plan&) const = default;
};

}  // namespace reprise::inline REPRISE_ABI::detail
