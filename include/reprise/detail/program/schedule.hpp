#pragma once

// The work for one shape, with the memory that each node touches. It holds no addresses, and its
// temporaries do not share memory yet, so passes can reason about it and change it.

#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>

#include <cstdint>
#include <limits>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// When a temporary was alive, on a clock that ticks at each allocation.
struct Lifetime {
  static constexpr std::uint64_t forever = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t born = 0;
  std::uint64_t died = forever;
  std::uint64_t born_on = 0;  ///< A stream's id.
  /// The id of a stream that is ordered after all work on it; 0 if there is none.
  std::uint64_t died_on = 0;
  std::uint32_t depth = 0;  ///< How many bodies of loops and branches it was made in.

  /// Whether this is dead on the device before `other` is born. The order in which the host frees
  /// and allocates holds on the device only within one stream.
  [[nodiscard]] bool ends_before(const Lifetime& other) const {
    return died <= other.born && died_on != 0 && died_on == other.born_on;
  }
  bool operator==(const Lifetime&) const = default;
};

/// Whether programs keep addresses in tensors of this type. Memory of unknown type counts as bytes.
constexpr bool may_be_table(DType dtype) {
  return dtype == DType::uint64 || dtype == DType::int64 || dtype == DType::uint8;
}

/// Something that parameters refer to: an argument, a buffer, a temporary, or a value that each
/// call supplies.
struct Allocation {
  Source source = Source::arena;
  std::uint32_t index = 0;  ///< Set for an argument or a buffer.
  std::uint64_t bytes = 0;  ///< Set for an argument or a temporary.
  Lifetime lifetime{};      ///< Set for a temporary.
  /// Set for an output or a temporary that was used as tensors, none of which `may_be_table`.
  bool only_data = false;
  bool operator==(const Allocation&) const = default;
};

/// A word of a node's parameters that points `offset` bytes into
/// `Schedule::allocations[allocation]`.
struct Use {
  Word word;
  std::uint32_t allocation = 0;
  std::int64_t offset = 0;
  Effect effect = Effect::unknown;
  bool operator==(const Use&) const = default;
};

struct Schedule {
  /// In `origins`, marks a node that a pass added.
  static constexpr std::uint32_t added = std::numeric_limits<std::uint32_t>::max();

  Graph graph;  ///< The words of `uses` are zero here.
  /// For each node, its number when it was captured. Passes may renumber the nodes.
  std::vector<std::uint32_t> origins{};
  std::vector<Allocation> allocations{};
  std::vector<Use> uses{};  ///< Sorted by word.
  std::vector<Shape> outputs{};
  std::uint64_t draws = 0;  ///< How far a call advances the generator.

  std::uint32_t add(const Allocation& allocation) {
    allocations.push_back(allocation);
    return static_cast<std::uint32_t>(allocations.size() - 1);
  }
  bool operator==(const Schedule&) const = default;
};

}  // namespace reprise::inline REPRISE_ABI::detail
