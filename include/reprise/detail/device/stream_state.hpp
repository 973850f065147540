#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/light_mutex.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/device/spares.hpp>

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <type_traits>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Storage;

template <Backend B>
struct Destroy {
  void operator()(typename B::Event event) const noexcept { B::destroy(event); }
};

template <Backend B>
using UniqueEvent = std::unique_ptr<std::remove_pointer_t<typename B::Event>, Destroy<B>>;

/// One stream. Storage and the allocator keep it alive for as long as they may have to wait for
/// it, which can be well after the program has dropped its last `Stream`.
template <Backend B>
class StreamState : public std::enable_shared_from_this<StreamState<B>> {
 public:
  using Ptr = std::shared_ptr<StreamState>;

  StreamState(typename B::Stream handle, StreamInfo info, bool owned)
      : handle_(handle), info_(info), owned_(owned) {}
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState() {
    if (owned_) B::destroy(handle_);
  }

  [[nodiscard]] typename B::Stream handle() const noexcept { return handle_; }
  [[nodiscard]] int device() const noexcept { return info_.device; }
  [[nodiscard]] int priority() const noexcept { return info_.priority; }
  [[nodiscard]] std::uint64_t id() const noexcept { return info_.id; }

  /// Returns a lease: the kind of reference that a public `Stream` holds. A stream with no lease is
  /// "retired", and no work can be queued on it.
  [[nodiscard]] Ptr lease() {
    const std::scoped_lock lock(mutex_);
    Ptr leased = lease_.lock();
    if (!leased) {
      leased = Ptr(std::make_shared<Lease>(this->shared_from_this()), this);
      lease_ = leased;
      ++leases_;
    }
    return leased;
  }

  [[nodiscard]] bool retired() const {
    const std::scoped_lock lock(mutex_);
    return lease_.expired();
  }

  /// While it lives and is true, `handle()` may be used.
  struct HandleLock {
    bool usable;
    std::shared_lock<std::shared_mutex> lock{};

    explicit operator bool() const noexcept { return usable; }
  };

  /// Keeps the handle valid, if it still is. The owner of a borrowed handle may destroy it as soon
  /// as the last lease is gone, so dropping that lease waits for every `HandleLock`.
  [[nodiscard]] HandleLock lock_handle() {
    if (owned_) return {true};
    std::shared_lock lock(handle_users_);
    if (retired()) return {false};
    return {true, std::move(lock)};
  }

  /// Identifies the stream's current retirement, or is 0 if it is not retired. Once a handle may be
  /// gone, only synchronising the device shows that its stream is idle. Call this before
  /// synchronising, and pass the result to `note_drained` afterwards.
  [[nodiscard]] std::uint64_t retirement() const {
    const std::scoped_lock lock(mutex_);
    return lease_.expired() ? leases_ : 0;
  }

  void note_drained(std::uint64_t retirement) {
    const std::scoped_lock lock(mutex_);
    if (retirement == leases_) drained_ = retirement;
  }

  [[nodiscard]] bool drained() const {
    const std::scoped_lock lock(mutex_);
    return drained_ == leases_;
  }

  /// Whether all work is known to be done. Never waits, and never disturbs a capture.
  [[nodiscard]] bool idle() {
    if (const HandleLock usable = lock_handle())
      return !B::is_capturing(handle_) && B::query(handle_);
    return drained();
  }

  /// Makes `other` wait for the work queued here so far.
  void precede(StreamState& other) {
    const std::scoped_lock lock(ordering_);
    if (!order_) order_.reset(B::create_event(device(), EventFlags::none));
    B::record(order_.get(), handle_);
    other.wait(order_.get());
  }

  /// Makes later work here wait for an event.
  void wait(typename B::Event event) {
    const auto lock = exclude_waits();
    B::wait(handle_, event);
  }

  /// Hold this while launching or uploading a graph here. CUDA's driver can drop a wait that one
  /// thread queues on a stream while another does either on it.
  [[nodiscard, gnu::always_inline]] std::lock_guard<LightMutex> exclude_waits() {
    return std::lock_guard(waits_);
  }

  /// Hold this while reading to the host here. Several threads that keep reading at once would
  /// starve those that launch.
  [[nodiscard]] std::lock_guard<std::mutex> exclude_readers() { return std::lock_guard(readers_); }

  /// Keeps the first exception that a host callback threw, for `rethrow_failure`.
  void note_failure(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
    failed_.store(true, std::memory_order_relaxed);
  }

  void rethrow_failure() {
    if (!failed_.load(std::memory_order_relaxed)) [[likely]]
      return;
    const std::scoped_lock lock(mutex_);
    failed_.store(false, std::memory_order_relaxed);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  /// Whether this is the stream on which claimed memory is backed up and restored.
  [[nodiscard]] bool serves_claims() const noexcept { return serves_claims_; }
  void serve_claims() noexcept { serves_claims_ = true; }

  /// Storage freed here most recently, kept whole for reuse. The allocator's lock guards it.
  [[nodiscard]] Spares<Storage<B>>& spares() noexcept { return spares_; }

 private:
  struct Lease {
    explicit Lease(Ptr leased) : stream(std::move(leased)) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (Process::forked()) return;  // the parent's threads may hold the lock
      const std::scoped_lock unused(stream->handle_users_);
    }

    Ptr stream;
  };

  typename B::Stream handle_;
  StreamInfo info_;
  bool owned_;
  bool serves_claims_ = false;
  std::atomic<bool> failed_{false};
  LightMutex waits_;
  std::mutex readers_;
  Spares<Storage<B>> spares_;

  std::shared_mutex handle_users_;
  // `precede` has a mutex of its own because no back-end call may be made under `mutex_`: CUDA
  // blocks on a full queue until a callback returns, and that callback may take `mutex_`.
  std::mutex ordering_;
  UniqueEvent<B> order_;

  mutable std::mutex mutex_;
  std::weak_ptr<StreamState> lease_;
  std::uint64_t leases_ = 0;
  std::uint64_t drained_ = 0;
  std::exception_ptr failure_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
