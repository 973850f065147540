#pragma once

#include <reprise/detail/base/light_mutex.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/runtime/arenas.hpp>
#include <reprise/detail/runtime/instance.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What one stream has to itself, so that calls on different streams can overlap: an arena for
/// temporaries, and an instance for each shape.
template <Backend B>
class Lane {
 public:
  /// How many instances are cached, besides those that `prepare` made. Each takes 100 KB or more.
  static constexpr std::size_t max_instances = 64;

  /// The instance for `shape`, which `make()` builds if it is not cached. With `stay`, it is never
  /// evicted.
  template <class Make>
  Instance<B>& instance(std::uint64_t shape, Make make, bool stay = false) {
    if (last_ == nullptr || last_->first != shape) {
      const auto found = instances_.find(shape);
      last_ = found != instances_.end() ? &*found : add(shape, make);
      last_->second.used = ++clock_;
    }
    if (stay && !std::exchange(last_->second.stays, true)) ++staying_;
    return last_->second.instance;
  }

  [[gnu::always_inline]] Address arena(Arenas<B>& arenas, StreamState<B>& stream) {
    if (!arena_) [[unlikely]]
      arena_ = arenas.of(stream, std::move(inherited_));
    Storage<B>& storage = **arena_;
    storage.order(stream, Access::write);
    return storage.range().base;
  }

  /// For `Ordering::order`.
  [[nodiscard]] std::optional<std::uint64_t>& revision() noexcept { return revision_; }

  /// Other functions' lanes may go on using the arena on the old stream.
  void change_stream() {
    if (arena_) inherited_ = std::move(arena_);
    revision_.reset();
  }

  void clear() { *this = Lane(); }

 private:
  struct Entry {
    Instance<B> instance;
    std::uint64_t used = 0;
    bool stays = false;
  };

  template <class Make>
  [[gnu::noinline]] std::pair<const std::uint64_t, Entry>* add(std::uint64_t shape, Make make) {
    if (instances_.size() - staying_ >= max_instances) {
      last_ = nullptr;
      instances_.erase(std::ranges::min_element(instances_, {}, [](const auto& entry) {
        return std::pair(entry.second.stays, entry.second.used);
      }));
    }
    return &*instances_.emplace(shape, Entry{make()}).first;
  }

  typename Arenas<B>::Arena arena_;
  typename Arenas<B>::Arena inherited_;  // the last stream's arena, until this one needs its own
  std::optional<std::uint64_t> revision_;
  std::unordered_map<std::uint64_t, Entry> instances_;
  std::pair<const std::uint64_t, Entry>* last_ = nullptr;
  std::size_t staying_ = 0;
  std::uint64_t clock_ = 0;
};

/// An executable's lanes. Finding a stream's lane takes only that lane's lock, so streams do not
/// contend.
template <Backend B>
class Lanes {
 public:
  static constexpr std::size_t max_lanes = 32;

  struct Locked {
    std::lock_guard<LightMutex> lock;
    Lane<B>& lane;
  };

  Locked lock(StreamState<B>& stream) {
    while (true) {
      for (Slot& slot : slots_) {
        const StreamState<B>* owner = slot.owner.load(std::memory_order_relaxed);
        if (owner == nullptr) break;
        if (owner != &stream) continue;
        slot.mutex.lock();
        if (slot.stream.get() != &stream) [[unlikely]] {  // reassigned meanwhile
          slot.mutex.unlock();
          break;
        }
        slot.used.store(epoch_.load(std::memory_order_relaxed), std::memory_order_relaxed);
        return {{slot.mutex, std::adopt_lock}, slot.lane};
      }
      assign(stream);
    }
  }

  /// While it lives, no call is being queued.
  struct Pause {
    std::unique_lock<std::mutex> assigning;
    std::vector<std::unique_lock<LightMutex>> lanes{};
  };

  [[nodiscard]] Pause pause() {
    Pause paused{std::unique_lock(assigning_)};
    for (Slot& slot : slots_) {
      if (slot.stream) paused.lanes.emplace_back(slot.mutex);
    }
    return paused;
  }

 private:
  struct alignas(64) Slot {  // a cache line each, to avoid false sharing
    std::atomic<const StreamState<B>*> owner{nullptr};
    std::atomic<std::uint64_t> used{0};
    LightMutex mutex;
    typename StreamState<B>::Ptr stream;  // set under `mutex` and `assigning_`; read under either
    Lane<B> lane;
  };

  /// Gives `stream` a lane: that of a retired stream if there is one, else a new one, else the
  /// least recently used.
  [[gnu::cold, gnu::noinline]] void assign(StreamState<B>& stream) {
    const std::scoped_lock assigning(assigning_);
    if (std::ranges::any_of(slots_, [&](const Slot& s) { return s.stream.get() == &stream; }))
      return;
    Slot& slot = *std::ranges::min_element(slots_, {}, [](const Slot& s) {
      return std::pair(!s.stream ? 1 : s.stream->retired() ? 0 : 2, s.used.load());
    });
    const std::scoped_lock lock(slot.mutex);
    const typename B::RelaxedCaptureMode relaxed;
    // CUDA serialises the launches of one instance. If the old stream is still busy, reusing its
    // instances would hold up the new stream.
    if (slot.stream && !slot.stream->idle()) slot.lane.clear();
    slot.lane.change_stream();
    slot.stream = stream.shared_from_this();
    slot.owner = &stream;
    slot.used = ++epoch_;
  }

  std::array<Slot, max_lanes> slots_;
  std::mutex assigning_;
  std::atomic<std::uint64_t> epoch_{0};
};

}  // namespace reprise::inline REPRISE_ABI::detail
