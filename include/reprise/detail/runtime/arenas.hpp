#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/storage.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace reprise::inline REPRISE_ABI::detail {

/// An arena for each stream, for some functions to share. That is sound because a stream runs one
/// graph at a time, and an arena's contents mean nothing between calls.
template <Backend B>
class Arenas {
 public:
  /// The arena is freed once no lane has it.
  using Arena = std::shared_ptr<const StorageRef<B>>;

  /// `bytes` is the most that any of the functions needs.
  explicit Arenas(std::uint64_t bytes) : bytes_(bytes) {}

  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

  /// The stream's arena. If it has none, it gets the memory of `spare`, unless others still have
  /// that.
  [[gnu::cold, gnu::noinline]] Arena of(StreamState<B>& stream, Arena spare) {
    const std::scoped_lock lock(mutex_);
    if (Arena known = by_stream_[stream.id()].lock()) return known;
    Arena arena = std::make_shared<const StorageRef<B>>(
        spare.use_count() == 1
            ? *spare
            : Context<B>::of(stream.device()).allocator().allocate(bytes_, stream));
    spare.reset();  // under the lock, so that its last stream cannot get it back
    std::erase_if(by_stream_, [](const auto& entry) { return entry.second.expired(); });
    by_stream_[stream.id()] = arena;
    return arena;
  }

 private:
  std::uint64_t bytes_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<const StorageRef<B>>> by_stream_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
