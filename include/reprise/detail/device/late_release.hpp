#pragma once

#include <reprise/detail/base/config.hpp>

#include <atomic>
#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Defers the release of a reference that a host callback drops. A callback's thread may not call
/// CUDA, and the object's destructor might, so the next thread that calls `collect` destroys it.
class REPRISE_DETAIL_VISIBLE LateRelease {
 public:
  explicit LateRelease(std::shared_ptr<void> held) : held_(std::move(held)) {}

  [[nodiscard]] void* get() const noexcept { return held_.get(); }

  /// Takes ownership of a `LateRelease` made with `new`, and queues it for `collect`.
  static void drop(void* pointer) noexcept {
    auto* self = static_cast<LateRelease*>(pointer);
    self->next_ = dropped().load(std::memory_order_relaxed);
    while (!dropped().compare_exchange_weak(self->next_, self, std::memory_order_release,
                                            std::memory_order_relaxed)) {
    }
  }

  template <class B>
  static void collect() noexcept {
    if (dropped().load(std::memory_order_relaxed) == nullptr) [[likely]]
      return;
    const typename B::RelaxedCaptureMode relaxed;  // a destructor may free memory
    LateRelease* next = dropped().exchange(nullptr, std::memory_order_acquire);
    while (next != nullptr) delete std::exchange(next, next->next_);
  }

 private:
  static std::atomic<LateRelease*>& dropped() noexcept {
    static constinit std::atomic<LateRelease*> head{nullptr};
    return head;
  }

  std::shared_ptr<void> held_;
  LateRelease* next_ = nullptr;
};

/// Keeps `held` alive for as long as the graph that `stream` is capturing can run.
template <class B>
void keep_in_capture(typename B::Stream stream, std::shared_ptr<void> held) {
  auto kept = std::make_unique<LateRelease>(std::move(held));
  B::keep_in_capture(stream, &LateRelease::drop, kept.get());
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the graph's now
}

}  // namespace reprise::inline REPRISE_ABI::detail
