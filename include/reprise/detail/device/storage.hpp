#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/block_pool.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/detail/device/stream_state.hpp>
#include <reprise/detail/device/write_lock.hpp>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Allocator;

/// The streams that may still be working on some memory: the last to write, and readers since.
template <Backend B>
class Users {
 public:
  using Stream = StreamState<B>;

  /// Orders `stream` after the work that its access conflicts with. Readers do not wait for each
  /// other.
  void add(Stream& stream, Access access) {
    const bool known = std::ranges::any_of(streams_, [&](auto& s) { return s.get() == &stream; });
    if (only_reads(access) && !streams_.empty()) {
      if (known) return;
      StreamRegistry<B>::order(*streams_.front(), stream);
      // Drop the readers that are retired and idle, so that a weight does not collect every stream
      // that has ever read it.
      const typename B::RelaxedCaptureMode relaxed;
      for (auto reader = streams_.begin() + 1; reader != streams_.end();) {  // `idle` may throw
        const bool gone = (*reader)->retired() && (*reader)->idle();
        reader = gone ? streams_.erase(reader) : reader + 1;
        dropped_ += gone ? 1 : 0;
      }
    } else {
      for (const auto& earlier : streams_) StreamRegistry<B>::order(*earlier, stream);
      dropped_ += streams_.size();
      streams_.clear();
    }
    streams_.push_back(stream.shared_from_this());
  }

  [[nodiscard]] const std::vector<typename Stream::Ptr>& streams() const { return streams_; }
  [[nodiscard]] Stream* sole() const { return streams_.size() == 1 ? streams_[0].get() : nullptr; }
  /// How many streams have left the list so far.
  [[nodiscard]] std::uint64_t dropped() const noexcept { return dropped_; }

 private:
  std::vector<typename Stream::Ptr> streams_;
  std::uint64_t dropped_ = 0;
};

/// The memory behind tensors: a block from the allocator, or external memory that an owner keeps
/// alive.
template <Backend B>
class Storage {
 public:
  using Stream = StreamState<B>;

  Storage(Allocator<B>& allocator, int device, Range range, MemoryKind kind)
      : allocator_(&allocator), range_(range), device_(device), kind_(kind) {}

  [[nodiscard]] Range range() const noexcept { return range_; }
  [[nodiscard]] std::byte* data() const noexcept { return pointer_to(range_.base); }
  [[nodiscard]] int device() const noexcept { return device_; }
  [[nodiscard]] MemoryKind kind() const noexcept { return kind_; }
  [[nodiscard]] bool keeps_alive() const noexcept { return block_ != nullptr || owner_; }
  [[nodiscard]] std::size_t references() const noexcept { return references_.load(); }

  /// Notes which allocation of the caller's holds this memory, so that `is_gone` can tell.
  void lies_in(std::uint64_t allocation) noexcept { allocation_ = allocation; }

  /// Whether the caller has freed the memory. Its address may belong to another allocation now.
  [[nodiscard]] bool is_gone() const {
    return allocation_ != 0 && B::locate(range_.base).id != allocation_;
  }

  /// Marks new memory as holding only what an earlier tensor left there.
  void mark_unwritten() noexcept {
    written_.clear();
    unwritten_.store(true, std::memory_order_relaxed);
  }

  /// Returns the parts that nothing can have written since `mark_unwritten`, and forgets them.
  [[nodiscard]] std::vector<Range> take_unwritten() {
    const std::scoped_lock lock(mutex_);
    if (!unwritten_.exchange(false)) return {};
    RangeSet written;
    for (const Range& range : written_) written.add(range);
    return written.gaps_in(range_);
  }

  /// Notes that the caller now has a raw pointer to a view of this memory.
  void note_exposed(Range view) noexcept {
    (view == range_ ? whole_exposed_ : part_exposed_).store(true, std::memory_order_relaxed);
  }

  /// Whether any pointer into this memory must have come from a view of all of it.
  [[nodiscard]] bool is_exposed_only_whole() const noexcept {
    return whole_exposed_.load(std::memory_order_relaxed) &&
           !part_exposed_.load(std::memory_order_relaxed);
  }

  [[nodiscard]] bool is_exposed() const noexcept {
    return whole_exposed_.load(std::memory_order_relaxed) ||
           part_exposed_.load(std::memory_order_relaxed);
  }

  /// Call this before queueing any work on this memory on `stream`.
  void use(const Touch& touch, Stream& stream) {
    if (Scope<B>* scope = Scope<B>::current()) [[unlikely]]
      return scope->use(*this, touch, stream);
    if (!only_reads(touch.access)) before_write(touch, stream);
    order(stream, touch.access);
  }

  /// As `use`, but it bypasses the thread's `Scope`.
  void order(Stream& stream, Access access) {
    if (sole_.load(std::memory_order_acquire) != &stream) [[unlikely]]
      add_user(stream, access);
  }

  /// A number that only grows. While it stays the same, a stream that has been ordered to read this
  /// memory need not be ordered again.
  [[nodiscard]] std::uint64_t revision() const noexcept {
    return revision_.load(std::memory_order_acquire);
  }

  [[nodiscard]] WriteLock& write_lock() noexcept { return write_lock_; }

  /// The lock for a `PendingWrite`. It is null inside `compile`, whose claims would wait for the
  /// write of their own thread.
  [[nodiscard]] WriteLock* lock_for_write() noexcept {
    return Scope<B>::current() == nullptr ? &write_lock_ : nullptr;
  }

  /// Makes the host wait for every stream that has used this memory.
  void wait() {
    Scope<B>::forbid_waiting();
    std::unique_lock lock(mutex_);
    const auto streams = users_.streams();
    lock.unlock();
    for (const auto& stream : streams) StreamRegistry<B>::drain(*stream);
  }

 private:
  friend class Allocator<B>;
  friend class StorageRef<B>;
  friend class Spares<Storage>;

  void before_write(const Touch& touch, const Stream& stream) {
    const bool definite = touch.access != Access::write;
    if (write_lock_.claims != 0 && !stream.serves_claims()) [[unlikely]]
      write_lock_.write_while_claimed(definite);
    if (!unwritten_.load(std::memory_order_relaxed)) return;
    // A kernel that is given a pointer may write anywhere.
    if (!definite || touch.range == range_)
      return unwritten_.store(false, std::memory_order_relaxed);
    const std::scoped_lock lock(mutex_);
    if (written_.empty() || written_.back() != touch.range) written_.push_back(touch.range);
    if (std::has_single_bit(written_.size())) written_ = merged(std::move(written_), 1);
  }

  [[gnu::noinline]] void add_user(Stream& stream, Access access) {
    const std::scoped_lock lock(mutex_);
    users_.add(stream, access);
    revision_.store(users_.dropped(), std::memory_order_release);
    sole_.store(users_.sole(), std::memory_order_release);
  }

  std::atomic<std::size_t> references_{1};
  std::atomic<Stream*> sole_{nullptr};      // `users_.sole()`, to be read without the lock
  std::atomic<std::uint64_t> revision_{0};  // likewise `users_.dropped()`
  Allocator<B>* allocator_;
  BlockPool<>::Block* block_ = nullptr;
  Storage* next_spare_ = nullptr;
  Range range_;
  int device_;
  MemoryKind kind_;
  std::atomic<bool> unwritten_{false};
  std::atomic<bool> whole_exposed_{false};
  std::atomic<bool> part_exposed_{false};
  std::uint64_t allocation_ = 0;
  std::shared_ptr<const void> owner_;
  WriteLock write_lock_;
  std::mutex mutex_;
  Users<B> users_;
  std::vector<Range> written_;  // while it is `unwritten_`
};

/// A counted reference. The count is in the storage, which the allocator reuses whole, so making
/// a tensor does not touch the heap.
template <Backend B>
class StorageRef {
 public:
  StorageRef() = default;
  /// Takes over a reference that has been counted.
  explicit StorageRef(Storage<B>* counted) noexcept : storage_(counted) {}
  StorageRef(const StorageRef& other) noexcept : storage_(other.storage_) {
    if (storage_ != nullptr) storage_->references_.fetch_add(1, std::memory_order_relaxed);
  }
  StorageRef(StorageRef&& other) noexcept : storage_(std::exchange(other.storage_, nullptr)) {}
  StorageRef& operator=(StorageRef other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~StorageRef() {
    if (storage_ != nullptr && storage_->references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      storage_->allocator_->release(storage_);
    }
  }

  /// Another reference to `storage`, or none if its last one is gone.
  static StorageRef share(Storage<B>& storage) noexcept {
    std::size_t count = storage.references_.load();
    while (count != 0 && !storage.references_.compare_exchange_weak(count, count + 1)) {
    }
    return StorageRef(count != 0 ? &storage : nullptr);
  }

  [[nodiscard]] Storage<B>* get() const noexcept { return storage_; }
  Storage<B>* operator->() const noexcept { return storage_; }
  Storage<B>& operator*() const noexcept { return *storage_; }
  explicit operator bool() const noexcept { return storage_ != nullptr; }

 private:
  Storage<B>* storage_ = nullptr;
};

}  // namespace reprise::inline REPRISE_ABI::detail
