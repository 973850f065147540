#pragma once

#include <reprise/detail/base/bytes.hpp>

#include <sys/mman.h>

#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// CUDA allocates in two regions of the address space: below this address, or wherever the system
/// puts new mappings. Which one an allocation gets depends on what the process did before.
inline constexpr Address low_addresses = Address{1} << 42;

/// Where the system would put a new mapping of this size, or 0 on failure.
inline Address among_new_mappings(std::size_t bytes = 1) {
  void* const probe = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return 0;
  ::munmap(probe, bytes);
  return address_of(probe);
}

/// Lays out a new mapping in which some ranges keep their distances, and the low 32 bits of their
/// addresses.
struct MappingLayout {
  static constexpr std::uint64_t window = std::uint64_t{1} << 32;

  /// `ranges` are sorted, and no two touch one page.
  MappingLayout(std::span<const Range> ranges, std::uint64_t page)
      : first_page(ranges.front().base / page * page), lead(ranges.front().base - first_page) {
    for (const Range& range : ranges) {
      const Address start = range.base / page * page;
      pieces.push_back({start - first_page, round_up(range.end() - start, page)});
      mapped_bytes += pieces.back().bytes;
    }
  }

  /// The first place for the first page, from `start` on.
  [[nodiscard]] Address place_in(Address start) const {
    return start + (first_page - start) % window;
  }

  Address first_page;
  std::uint64_t lead;         ///< Bytes from the start of the first page to the first range.
  std::vector<Range> pieces;  ///< The pages to map, counted from the first one.
  std::uint64_t mapped_bytes = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
