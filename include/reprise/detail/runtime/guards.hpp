#pragma once

// Keeps the calls of a bundle's functions in order where they share memory that one of them writes.
// Storage does that unaided only if both write to it, and both know it as the same storage.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// The memory of some functions' buffers, as sorted blocks. Buffers that overlap share a block.
template <Backend B>
std::vector<Range> blocks_of(std::span<const Bindings<B>> functions) {
  std::vector<Range> ranges;
  for (const Bindings<B>& function : functions) {
    for (const LiveBuffer<B>& buffer : function.buffers) ranges.push_back(buffer.range());
  }
  return merged(std::move(ranges));
}

/// The number of the block that holds an address, as one must.
inline std::size_t block_at(std::span<const Range> blocks, Address address) {
  return static_cast<std::size_t>(std::ranges::upper_bound(blocks, address, {}, &Range::end) -
                                  blocks.begin());
}

/// Adds to the functions the `guards` that they lack.
template <Backend B>
void add_guards(std::span<Bindings<B>> functions) {
  struct Sharing {
    std::map<const Storage<B>*, StorageRef<B>> storages;
    /// For each function that uses the block, the storages through which it writes there.
    std::map<std::size_t, std::set<const Storage<B>*>> users;
    bool written = false;
  };
  const std::vector<Range> blocks = blocks_of<B>(functions);
  std::vector<Sharing> all(blocks.size());
  for (std::size_t i = 0; i < functions.size(); ++i) {
    for (const LiveBuffer<B>& buffer : functions[i].buffers) {
      if (buffer.view.bytes() == 0) continue;
      Sharing& sharing = all[block_at(blocks, buffer.range().base)];
      sharing.storages.emplace(buffer.view.storage.get(), buffer.view.storage);
      auto& writes = sharing.users[i];
      if (buffer.role == Role::weight) continue;
      writes.insert(buffer.view.storage.get());
      sharing.written = true;
    }
  }
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    const Sharing& sharing = all[block];
    if (!sharing.written || sharing.users.size() < 2) continue;
    for (const auto& [function, writes] : sharing.users) {
      std::vector<StorageUse<B>>& guards = functions[function].guards;
      const Touch touch{blocks[block], DType::uint8,
                        writes.empty() ? Access::read : Access::state_write};
      for (const auto& entry : sharing.storages) {
        const auto is_same = [&](const StorageUse<B>& guard) {
          return guard.storage.get() == entry.first && guard.touch.range == touch.range;
        };
        if (!writes.contains(entry.first) && std::ranges::none_of(guards, is_same))
          guards.push_back({entry.second, touch});
      }
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
