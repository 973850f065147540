#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/storage.hpp>

namespace reprise::inline REPRISE_ABI::detail {

/// The storage that `address` points into: that of a live tensor, or else a whole external
/// allocation, which the result does not keep alive. Null if there is neither.
template <Backend B>
StorageRef<B> storage_at(int device, Address address) {
  Allocator<B>& allocator = Context<B>::of(device).allocator();
  if (const auto ours = allocator.find(address)) {
    return *ours && (*ours)->range().contains(address) ? *ours : StorageRef<B>();
  }
  const Location found = B::locate(address);
  if (found.kind == MemoryKind::unknown) return {};
  const Range range =
      found.kind == MemoryKind::device ? B::with_neighbours(found.range) : found.range;
  StorageRef<B> storage = allocator.wrap(range, found.kind, nullptr);
  storage->lies_in(B::locate(range.base).id);
  return storage;
}

/// How messages name memory that no file can hold.
inline const char* host_memory_name(MemoryKind kind) {
  return kind == MemoryKind::pinned ? "pinned memory" : "managed memory";
}

}  // namespace reprise::inline REPRISE_ABI::detail
