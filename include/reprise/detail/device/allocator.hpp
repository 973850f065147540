#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/light_mutex.hpp>
#include <reprise/detail/base/mapping.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/block_pool.hpp>
#include <reprise/detail/device/late_release.hpp>
#include <reprise/detail/device/pending_frees.hpp>
#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A number of bytes, and the most that it has been.
struct Gauge {
  std::size_t now = 0;
  std::size_t peak = 0;

  void raise(std::size_t bytes) noexcept { peak = std::max(peak, now += bytes); }
};

struct MemoryStats {
  Gauge allocated;
  Gauge reserved;
};

/// One device's caching allocator. Each segment belongs to a stream, and stream order makes a freed
/// block safe to reuse on that stream at once. A block that other streams used is not reused until
/// they have finished with it.
template <Backend B>
class Allocator {
 public:
  using Stream = StreamState<B>;

  static constexpr std::size_t granule = 512;
  static constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();

  explicit Allocator(int device) : device_(device) {}

  [[gnu::always_inline]] StorageRef<B> allocate(std::size_t bytes, Stream& stream) {
    const std::size_t size = round_up(bytes, granule);
    {
      const std::scoped_lock lock(mutex_);
      if (Storage<B>* spare = stream.spares().take(size)) [[likely]]
        return hand_out(spare, bytes);
    }
    return allocate_block(bytes, size, stream);
  }

  /// Allocates at an even multiple of `granule` if `parity` is 0, and at an odd one if it is 1.
  StorageRef<B> allocate_with_parity(std::size_t bytes, Stream& stream, std::size_t parity) {
    StorageRef<B> storage = allocate(bytes + granule, stream);
    const std::scoped_lock lock(mutex_);
    const Address base = storage->range_.base;
    storage->range_ = {base + (base / granule + parity) % 2 * granule, bytes};
    return storage;
  }

  /// Sees to it that no address is ever traced to some new storage: it gets an empty range, so
  /// `storage_at` does not match it.
  StorageRef<B> make_private(StorageRef<B> storage) {
    const std::scoped_lock lock(mutex_);
    storage->range_.bytes = 0;
    return storage;
  }

  /// Allocates for a stream in a capture that reprise did not start. That graph may run on any
  /// stream, so it gets a block that no queued work can touch. If memory is short, the cache is not
  /// released, since that would end the capture.
  [[gnu::cold]] StorageRef<B> allocate_idle(std::size_t bytes, Stream& stream) {
    if (bytes == 0) return wrap({}, MemoryKind::device, nullptr);
    const std::size_t size = round_up(bytes, granule);
    collect();
    StorageRef<B> storage = make_storage(bytes, stream, [&] {
      auto* block = take(size, no_stream);
      return block == nullptr && grow(size, no_stream) ? take(size, no_stream) : block;
    });
    if (!storage) refuse(bytes);
    return storage;
  }

  /// Storage over memory from elsewhere. `owner` is dropped once all work on it has finished.
  StorageRef<B> wrap(Range range, MemoryKind kind, std::shared_ptr<const void> owner) {
    StorageRef<B> storage(new Storage<B>(*this, device_, range, kind));
    storage->owner_ = std::move(owner);
    return storage;
  }

  /// Allocates memory outside the cache, as a `MappingLayout` of `ranges` says, and returns the
  /// place of the first. It counts towards the statistics and the limit.
  std::shared_ptr<std::byte> allocate_like(std::span<const Range> ranges) {
    const MappingLayout layout(ranges, B::page_bytes(device_));
    const std::size_t size = layout.mapped_bytes;
    std::size_t bytes = 0;
    for (const Range& range : ranges) bytes += range.bytes;
    auto memory = or_release_cache(bytes, [&] {
      const std::scoped_lock lock(mutex_);
      auto mapped = size <= room() ? B::allocate_like(device_, ranges) : nullptr;
      if (!mapped) return mapped;
      stats_.reserved.raise(size), stats_.allocated.raise(bytes);
      for (const Range& piece : layout.pieces)
        mappings_[address_of(mapped.get()) - layout.lead + piece.base] = piece.bytes;
      return mapped;
    });
    return {memory.get(), [this, memory, layout, size, bytes](std::byte* first) mutable {
              if (Process::forked()) return;  // a thread of the parent may hold the lock
              std::unique_lock lock(mutex_);
              for (const Range& piece : layout.pieces)
                mappings_.erase(address_of(first) - layout.lead + piece.base);
              lock.unlock();
              memory.reset();
              lock.lock();
              stats_.reserved.now -= size;
              stats_.allocated.now -= bytes;
            }};
  }

  /// Whether an address is in memory from `allocate_like`, which holds loaded executables.
  [[nodiscard]] bool is_mapped(Address address) {
    const std::scoped_lock lock(mutex_);
    const auto after = mappings_.upper_bound(address);
    if (after == mappings_.begin()) return false;
    const auto& [base, size] = *std::prev(after);
    return address - base < size;
  }

  /// Called when the last reference to `storage` is dropped.
  void release(Storage<B>* storage) noexcept {
    if (Process::forked()) return;
    if (const BlockPool<>::Block* block = storage->block_) [[likely]] {
      const std::scoped_lock lock(mutex_);
      stats_.allocated.now -= block->range.bytes;
      Stream* sole = storage->sole_.load(std::memory_order_relaxed);
      if (sole != nullptr && sole->id() == block->segment->owner) [[likely]] {
        return sole->spares().add(storage, block->range.bytes, breaking_up());
      }
    }
    release_later(storage);
  }

  /// Reclaims the freed storage that streams have finished with. It never waits for them.
  void collect() {
    LateRelease::collect<B>();
    if (!any_pending_.load(std::memory_order_relaxed)) [[likely]]
      return;
    const typename B::RelaxedCaptureMode relaxed;
    std::vector<typename PendingFrees<B>::Owned> finished;  // owners are dropped after the lock
    const std::scoped_lock lock(mutex_);
    finished = pending_.take_finished();
    any_pending_ = !pending_.empty();
    for (const auto& storage : finished) {
      if (storage->block_ != nullptr) pool_.give_back(storage->block_);
    }
  }

  /// Waits for the device, then returns every unused segment to it.
  void release_cache() {
    Scope<B>::forbid_waiting();
    LateRelease::collect<B>();
    StreamRegistry<B>::synchronize_device(device_);
    collect();
    std::vector<Range> unused;
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& stream : owners_) break_up_spares(*stream);
      unused = pool_.remove_unused([](std::uint64_t /*owner*/) { return true; });
      std::erase_if(owners_, [&](const auto& stream) { return !pool_.owns_any(stream->id()); });
      for (const Range& segment : unused) stats_.reserved.now -= segment.bytes;
    }
    if (unused.empty()) return;
    StreamRegistry<B>::synchronize_device(device_);  // other threads may have freed blocks since
    for (const Range& segment : unused) B::deallocate(device_, pointer_to(segment.base));
  }

  /// Returns the unused segments of the streams that are retired and idle.
  void release_retired_cache() {
    release_cache_of([](Stream& stream) { return stream.retired() && stream.idle(); });
  }

  /// The storage at `address`. It is a null reference in a free block, and `nullopt` outside the
  /// cache.
  [[nodiscard]] std::optional<StorageRef<B>> find(Address address) {
    const std::scoped_lock lock(mutex_);
    const BlockPool<>::Block* block = pool_.find(address);
    if (block == nullptr) return std::nullopt;
    auto* storage = static_cast<Storage<B>*>(block->user_data);
    return storage != nullptr ? StorageRef<B>::share(*storage) : StorageRef<B>();
  }

  [[nodiscard]] MemoryStats stats() {
    collect();
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  void reset_peak(Gauge MemoryStats::* which) {
    const std::scoped_lock lock(mutex_);
    (stats_.*which).peak = (stats_.*which).now;
  }

  void set_limit(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    limit_ = bytes;
  }

 private:
  static constexpr std::size_t mebibyte = std::size_t{1} << 20;
  static constexpr std::size_t largest_small = mebibyte;
  /// The owner id of `allocate_idle`'s segments. It matches no stream, so a block freed there is
  /// always held until its streams have finished.
  static constexpr std::uint64_t no_stream = std::numeric_limits<std::uint64_t>::max();

  [[gnu::noinline]] StorageRef<B> allocate_block(std::size_t bytes, std::size_t size,
                                                 Stream& stream) {
    if (bytes == 0) return wrap({}, MemoryKind::device, nullptr);
    collect();
    return or_release_cache(bytes, [&] {
      return make_storage(bytes, stream, [&] { return find_block(size, stream); });
    });
  }

  /// Null if `find`, which runs under the lock, finds no block.
  template <class Find>
  StorageRef<B> make_storage(std::size_t bytes, Stream& stream, Find find) {
    auto storage = std::make_unique<Storage<B>>(*this, device_, Range{}, MemoryKind::device);
    storage->order(stream, Access::write);  // work on the block's last tensor may be queued there
    const std::scoped_lock lock(mutex_);
    storage->block_ = find();
    if (storage->block_ == nullptr) return {};
    storage->block_->user_data = storage.get();
    return hand_out(storage.release(), bytes);
  }

  /// For a capture, which cannot wait for the device: returns the unused segments of idle streams.
  void release_idle_cache() {
    release_cache_of(
        [](Stream& stream) { return stream.idle() || Scope<B>::current()->captures(stream); });
  }

  /// Returns the unused segments of each stream that `is_done` with them.
  template <class IsDone>
  void release_cache_of(IsDone is_done) {
    const typename B::RelaxedCaptureMode relaxed;
    collect();
    std::vector<Range> unused;
    {
      const std::scoped_lock lock(mutex_);
      std::set<std::uint64_t> idle;
      for (const auto& stream : owners_) {
        if (!is_done(*stream)) continue;
        break_up_spares(*stream);
        idle.insert(stream->id());
      }
      unused = pool_.remove_unused([&](std::uint64_t owner) { return idle.contains(owner); });
      for (const Range& segment : unused) stats_.reserved.now -= segment.bytes;
    }
    for (const Range& segment : unused) B::deallocate(device_, pointer_to(segment.base));
  }

  template <class Attempt>
  auto or_release_cache(std::size_t bytes, Attempt attempt) {
    auto result = attempt();
    if (!result) {
      Scope<B>::in_capture() ? release_idle_cache() : release_cache();
      result = attempt();
    }
    if (!result) refuse(bytes);
    return result;
  }

  [[noreturn]] void refuse(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    throw OutOfMemory(text("cannot allocate ", bytes, " bytes on ", B::name, ':', device_, ": ",
                           stats_.allocated.now, " are allocated and ", stats_.reserved.now,
                           " reserved, of ", B::properties(device_).total_memory, " in all",
                           limit_ == no_limit ? "" : text(" and a limit of ", limit_),
                           "; free some tensors or use smaller ones"));
  }

  StorageRef<B> hand_out(Storage<B>* storage, std::size_t bytes) noexcept {
    storage->range_ = {storage->block_->range.base, bytes};
    storage->references_.store(1, std::memory_order_relaxed);
    storage->unwritten_.store(false, std::memory_order_relaxed);
    storage->whole_exposed_.store(false, std::memory_order_relaxed);
    storage->part_exposed_.store(false, std::memory_order_relaxed);
    stats_.allocated.raise(storage->block_->range.bytes);
    return StorageRef<B>(storage);
  }

  BlockPool<>::Block* take(std::size_t size, std::uint64_t owner) {
    return pool_.take(owner, size <= largest_small, size);
  }

  /// Tries the cheapest source first.
  BlockPool<>::Block* find_block(std::size_t size, Stream& stream) {
    // Before a large request, return spares of over 4 MiB to the pool: otherwise best fit cannot
    // see them, and splits a block that fits worse. Such tensors gain little from being spares,
    // since writing one takes far longer than finding its block.
    if (size > largest_small) stream.spares().clear(breaking_up(), 4 * mebibyte);
    if (auto* block = take(size, stream.id())) return block;
    break_up_spares(stream);
    if (auto* block = take(size, stream.id())) return block;
    if (std::ranges::none_of(owners_, [&](const auto& owner) { return owner.get() == &stream; })) {
      owners_.push_back(stream.shared_from_this());
    }
    inherit_from_retired(stream);
    if (auto* block = take(size, stream.id())) return block;
    return grow(size, stream.id()) ? take(size, stream.id()) : nullptr;
  }

  auto breaking_up() {
    return [this](Storage<B>* spare) {
      pool_.give_back(spare->block_);
      delete spare;
    };
  }

  void break_up_spares(Stream& stream) { stream.spares().clear(breaking_up()); }

  [[gnu::noinline]] void release_later(Storage<B>* storage) noexcept {
    const bool has_owner = storage->owner_ != nullptr;
    if (storage->block_ == nullptr && !has_owner) return delete storage;
    if (storage->block_ == nullptr && storage->users_.streams().empty()) {
      const typename B::RelaxedCaptureMode relaxed;  // the owner may free memory
      return delete storage;
    }
    try {
      bool worth_collecting = false;
      {
        const typename B::RelaxedCaptureMode relaxed;
        const std::scoped_lock lock(mutex_);
        any_pending_ = true;
        worth_collecting =
            pending_.add(std::unique_ptr<Storage<B>>(storage), storage->users_.streams());
      }
      if (has_owner && worth_collecting) collect();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The device has failed or is shutting down. The storage stays pending, which is safe.
    }
  }

  /// Gives `heir` the segments of the streams that are retired and idle.
  void inherit_from_retired(const Stream& heir) {
    const typename B::RelaxedCaptureMode relaxed;
    for (std::size_t i = owners_.size(); i-- != 0;) {  // not `erase_if`: `idle` may throw
      Stream& owner = *owners_[i];
      if (&owner == &heir || !owner.retired() || !owner.idle()) continue;
      break_up_spares(owner);
      pool_.transfer(owner.id(), heir.id());
      owners_.erase(owners_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }

  /// Adds a segment. Larger segments waste less between their blocks, so one for large blocks is as
  /// big as all that is reserved so far, clamped to 16 to 128 MiB, unless the request needs more.
  bool grow(std::size_t size, std::uint64_t owner) {
    const bool small = size <= largest_small;
    const std::size_t roomy =
        small ? 2 * mebibyte
              : round_up(
                    std::max(size, std::clamp(stats_.reserved.now, 16 * mebibyte, 128 * mebibyte)),
                    2 * mebibyte);
    for (const std::size_t bytes : {roomy, size}) {
      void* memory = bytes <= room() ? B::allocate(device_, bytes) : nullptr;
      if (memory == nullptr) continue;
      pool_.add_segment({{address_of(memory), bytes}, owner, small});
      stats_.reserved.raise(bytes);
      return true;
    }
    return false;
  }

  [[nodiscard]] std::size_t room() const { return limit_ - std::min(limit_, stats_.reserved.now); }

  int device_;
  LightMutex mutex_;
  BlockPool<> pool_;
  std::map<Address, std::uint64_t> mappings_;  // the extent of each, by its start
  std::vector<typename Stream::Ptr> owners_;
  PendingFrees<B> pending_;
  std::atomic<bool> any_pending_{false};
  MemoryStats stats_;
  std::size_t limit_ = no_limit;
};

}  // namespace reprise::inline REPRISE_ABI::detail
