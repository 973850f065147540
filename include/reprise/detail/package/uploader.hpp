#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/threads.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/detail/device/stream_state.hpp>
#include <reprise/detail/package/upload_plan.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Writes to device memory that nothing else uses yet, in the order of the calls. Its stream is its
/// own, so it neither queues behind other work nor touches a capture. The device must be current,
/// and all targets must outlive it.
template <Backend B>
class Uploader {
 public:
  /// Produces the bytes of a piece. Several threads call it at once.
  using Make = std::function<void(std::size_t piece, std::span<std::byte> out)>;

  explicit Uploader(int device, const UploadTuning& tuning = {})
      : tuning_(tuning), stream_(StreamRegistry<B>::create(device, 0)) {}
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader() {
    try {
      finish();
    } catch (const std::exception&) {
      // A failed device no longer reads the staging memory, so it is safe to free.
    }
  }

  void zero(std::byte* target, std::uint64_t bytes) {
    B::fill(target, 0, FillOp{1, bytes}, stream_->handle());
  }

  /// `source` may be freed once this returns.
  void copy(std::byte* target, std::span<const std::byte> source) {
    B::upload(target, source.data(), source.size(), stream_->handle());
  }

  /// Copies from memory of the device, which must stay as it is until `finish` returns.
  void duplicate(std::byte* target, Range source) {
    if (source.bytes != 0)
      B::copy(target, pointer_to(source.base), source.bytes, stream_->handle());
  }

  /// Makes each piece once and copies it, in no fixed order. The calling thread runs `meanwhile`
  /// before it joins the others.
  void send(std::span<const UploadPiece> pieces, const Make& make,
            const std::function<void()>& meanwhile = {}) {
    const UploadPlan plan(pieces, tuning_);
    prepare_slots(plan);
    std::atomic<std::size_t> next{0};
    run_together(plan.threads, [&](std::size_t thread, const std::atomic<bool>& failed) {
      const typename B::OnDevice on(stream_->device());
      const typename B::RelaxedCaptureMode relaxed;
      if (thread == 0 && meanwhile) meanwhile();
      for (std::size_t batch = next++; batch < plan.batches() && !failed; batch = next++) {
        Slot slot = take_slot();
        std::byte* staged = slot.memory;
        for (std::size_t i = plan.bounds[batch]; i < plan.bounds[batch + 1]; ++i) {
          make(i, {staged, pieces[i].bytes});
          B::copy(pieces[i].target, staged, pieces[i].bytes, stream_->handle());
          staged += pieces[i].room();
        }
        give_back(std::move(slot));
      }
    });
  }

  /// Waits until all is written.
  void finish() { B::synchronize(stream_->handle()); }

 private:
  struct Slot {
    std::byte* memory;
    UniqueEvent<B> copied;
  };

  void prepare_slots(const UploadPlan& plan) {
    slots_.clear();
    if (plan.slots == 0) return;
    const std::size_t bytes = plan.slots * plan.slot_bytes;
    std::shared_ptr<std::byte> memory = plan.pinned ? B::allocate_pinned(bytes) : nullptr;
    if (!memory) {  // pageable memory is slower, but works too
      const auto ordinary = std::make_shared<Bytes>(bytes);
      memory = {ordinary, ordinary->data()};
    }
    staging_.push_back(memory);
    for (std::size_t i = 0; i < plan.slots; ++i) {
      slots_.push_back({memory.get() + i * plan.slot_bytes,
                        UniqueEvent<B>(B::create_event(stream_->device(), EventFlags::none))});
    }
  }

  /// The slot whose copies began longest ago, once they have ended.
  Slot take_slot() {
    std::unique_lock lock(mutex_);
    Slot slot = std::move(slots_.front());
    slots_.pop_front();
    lock.unlock();
    B::synchronize(slot.copied.get());  // returns at once if it was never recorded
    return slot;
  }

  void give_back(Slot slot) {
    B::record(slot.copied.get(), stream_->handle());
    const std::scoped_lock lock(mutex_);
    slots_.push_back(std::move(slot));
  }

  typename B::RelaxedCaptureMode relaxed_;
  UploadTuning tuning_;
  typename StreamState<B>::Ptr stream_;
  std::vector<std::shared_ptr<std::byte>> staging_;  // freed after the destructor has waited
  std::mutex mutex_;
  std::deque<Slot> slots_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
