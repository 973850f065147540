#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstdint>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What a kernel can do with its parameters, as far as its code shows.
struct KernelReach {
  bool bounded = false;        ///< It touches only the memory that its parameters lead to.
  bool follows_tables = true;  ///< They may lead there through pointers that it loads.
  bool indexes = true;         ///< A value that it loads may go into an address.
  bool polls = false;          ///< It may wait for a write to global memory.
  /// For each 8 bytes of its parameters, whether it makes addresses of them, and whether it may
  /// write there. Both are empty if that is not known.
  std::vector<bool> used{}, written{};
  /// The offsets there of the 4 bytes that can be the upper half of an address.
  std::vector<std::uint32_t> high_words{};
  /// For each byte of its parameters, whether it may read that. It is empty if that is not known.
  std::vector<bool> read_bytes{};
};

/// All the memory that one node may touch. A place is a number for memory that overlaps no other
/// place, such as a temporary, or all the slices of one tensor.
struct Footprint {
  std::vector<std::uint32_t> read{};     ///< The places that it can only read.
  std::vector<std::uint32_t> written{};  ///< The places that it may write, and read too.
  /// A caller may pass state as an input, so these two kinds of node conflict, whatever the places.
  bool reads_input = false;
  bool writes_buffer = false;
  bool unbounded = false;  ///< It may touch any other memory too.
  bool indexes = false;    ///< It is unbounded if one of its places turns out to hold addresses.
  /// Two such nodes never overlap: each may wait for blocks of its own that the other keeps out.
  bool polls = false;

  bool operator==(const Footprint&) const = default;
};

}  // namespace reprise::inline REPRISE_ABI::detail
