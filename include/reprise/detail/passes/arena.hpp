#pragma once

#include <reprise/detail/base/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace reprise::detail {

/// When a temporary was alive, on a clock that ticks at each allocation.
struct Lifetime {
  static constexpr std::uint64_t forever = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t born = 0;
  std::uint64_t died = forever;
  std::uint64_t born_on = 0;  ///< A stream's id.
  std::uint64_t died_on = 0;  ///< The stream whose work follows all work on it; 0 if none does.

  /// The host's order of events holds on the device only within one stream.
  [[nodiscard]] bool ends_before(const Lifetime& other) const {
    return died <= other.born && died_on != 0 && died_on == other.born_on;
  }
};

struct Tenant {
  std::uint64_t bytes = 0;
  Lifetime lifetime{};
};

struct Arena {
  std::vector<std::uint64_t> offsets;
  std::uint64_t bytes = 0;
};

/// Gives each tenant, largest first, the lowest offset at which it meets none that it lives beside.
inline Arena lay_out_arena(std::span<const Tenant> tenants) {
  std::vector<std::size_t> by_size(tenants.size());
  std::iota(by_size.begin(), by_size.end(), std::size_t{0});
  // Not stable_sort: clang warns of a deprecated call inside libstdc++ 12's.
  std::ranges::sort(by_size, [&](std::size_t a, std::size_t b) {
    return tenants[a].bytes != tenants[b].bytes ? tenants[a].bytes > tenants[b].bytes : a < b;
  });

  Arena arena{std::vector<std::uint64_t>(tenants.size())};
  std::vector<std::size_t> by_offset;
  for (const std::size_t i : by_size) {
    const auto& [bytes, lifetime] = tenants[i];
    std::uint64_t offset = 0;
    for (const std::size_t j : by_offset) {
      const Lifetime& other = tenants[j].lifetime;
      if (lifetime.ends_before(other) || other.ends_before(lifetime)) continue;
      if (offset + bytes <= arena.offsets[j]) break;
      offset = std::max(offset, round_up(arena.offsets[j] + tenants[j].bytes, device_alignment));
    }
    arena.offsets[i] = offset;
    arena.bytes = std::max(arena.bytes, offset + bytes);
    const auto offset_of = [&](std::size_t j) { return arena.offsets[j]; };
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, offset_of), i);
  }
  return arena;
}

}  // namespace reprise::detail
