#pragma once

#include <cstdint>
#include <vector>

namespace reprise::detail {

/// All the memory that one node may touch. A place is a number for memory that overlaps no other
/// place, such as a temporary, or all the slices of one tensor.
struct Footprint {
  std::vector<std::uint32_t> read{};     ///< The places that it can only read.
  std::vector<std::uint32_t> written{};  ///< The places that it may write, and read too.
  /// A caller may pass state as an input, so these two kinds of node conflict, whatever the places.
  bool reads_input = false;
  bool writes_buffer = false;
  bool unbounded = false;    ///< It may touch any other memory too.
  bool given_table = false;  ///< The type of one of its places is one that can hold addresses.

  bool operator==(const Footprint&) const = default;
};

}  // namespace reprise::detail
