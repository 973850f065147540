#pragma once

#include <reprise/detail/base/bytes.hpp>

#include <sys/mman.h>

#include <cstdint>

namespace reprise::detail {

/// CUDA allocates in two regions of the address space: below this address, or wherever the system
/// puts new mappings. Which one an allocation gets depends on what the process did before.
inline constexpr Address low_addresses = Address{1} << 42;

/// An address in the region where the system puts new mappings, or 0 on failure.
inline Address among_new_mappings() {
  void* const probe = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) return 0;
  ::munmap(probe, 1);
  return address_of(probe);
}

/// Lays out a new mapping in which a range keeps the low 32 bits of its addresses.
struct MappingLayout {
  static constexpr std::uint64_t window = std::uint64_t{1} << 32;

  MappingLayout(Range range, std::uint64_t page)
      : first_page(range.base / page * page),
        lead(range.base - first_page),
        mapped_bytes(round_up(lead + range.bytes, page)) {}

  /// The address space to reserve. With 4 GiB extra, it includes the right low 32 bits wherever it
  /// starts.
  [[nodiscard]] std::uint64_t reserved_bytes() const { return mapped_bytes + window; }
  /// Where to map pages in a reservation that starts at `reserved`.
  [[nodiscard]] Address place_in(Address reserved) const {
    return reserved + (first_page - reserved) % window;
  }

  Address first_page;
  std::uint64_t lead;  ///< Bytes from the start of the first page to the range.
  std::uint64_t mapped_bytes;
};

}  // namespace reprise::detail
