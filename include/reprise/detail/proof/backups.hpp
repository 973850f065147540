#pragma once

#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Makes copies of memory: on the device while there is room, and else on the host.
template <Backend B>
class Backups {
 public:
  /// Backups stop going to the device once this share of the memory that is free now is in use.
  Backups(int device, double share) : stream_(StreamRegistry<B>::create(device, 0)), share_(share) {
    stream_->serve_claims();
  }

  /// A stream of its own, which all work on backups uses.
  [[nodiscard]] StreamState<B>& stream() const noexcept { return *stream_; }
  [[nodiscard]] std::uint64_t bytes_put_on_device() const noexcept { return bytes_on_device_; }

  /// Waits for the copy. It has the type and the shape of `source`.
  [[nodiscard]] View<B> take(const View<B>& source) {
    StorageRef<B> storage = on_device(source.bytes());
    if (!storage) storage = on_host(source.bytes());
    View<B> copy = View<B>::over(std::move(storage), source.shape, source.dtype);
    copy_and_wait(copy, source, *stream_);
    return copy;
  }

 private:
  [[nodiscard]] Allocator<B>& allocator() const {
    return Context<B>::of(stream_->device()).allocator();
  }

  /// The memory is private, or a stale pointer to its address would bring a backup into a file.
  StorageRef<B> on_device(std::size_t bytes) {
    const MemoryStats stats = allocator().stats();
    if (!ceiling_) {
      const std::size_t cached = stats.reserved.now - stats.allocated.now;
      const auto free = static_cast<double>(B::free_memory(stream_->device()) + cached);
      ceiling_ = stats.allocated.now + static_cast<std::size_t>(share_ * free);
    }
    if (share_ == 0 || stats.allocated.now + bytes > *ceiling_) return {};
    try {
      StorageRef<B> storage = allocator().make_private(allocator().allocate(bytes, *stream_));
      bytes_on_device_ += bytes;
      return storage;
    } catch (const OutOfMemory&) {
      share_ = 0;  // each failure waits for the device, and empties the cache
      return {};
    }
  }

  [[nodiscard]] StorageRef<B> on_host(std::size_t bytes) const {
    const auto memory = std::make_shared<Bytes>(bytes);
    return allocator().wrap({address_of(memory->data()), bytes}, MemoryKind::unknown, memory);
  }

  typename StreamState<B>::Ptr stream_;
  double share_;
  std::optional<std::size_t> ceiling_;  // of the allocated bytes
  std::uint64_t bytes_on_device_ = 0;
};

/// Returns `work(backups)`, for work whose own need of memory is not known. Backups leave it half
/// of what is free; if that is too little, it runs again with them all on the host.
template <Backend B, class Work>
auto with_backups(int device, Work work) {
  const auto attempt = [&](Backups<B>& backups) {
    // Other libraries in the process could not use what stayed in our cache.
    const auto release = [&] {
      constexpr std::uint64_t worth_releasing = std::uint64_t{64} << 20;
      if (backups.bytes_put_on_device() < worth_releasing) return;
      Context<B>::of(device).allocator().release_cache();
    };
    auto result = on_failure([&] { return work(backups); }, release);
    release();
    return result;
  };
  Backups<B> preferred(device, 0.5);
  try {
    return attempt(preferred);
  } catch (const OutOfMemory&) {
    if (preferred.bytes_put_on_device() == 0) throw;
  }
  Backups<B> on_host(device, 0);
  return attempt(on_host);
}

}  // namespace reprise::inline REPRISE_ABI::detail
