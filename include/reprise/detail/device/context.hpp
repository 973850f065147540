#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/allocator.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// A device's seed, and how many draws have been taken from it.
class Generator {
 public:
  /// The draw that `take` would give next.
  [[nodiscard]] Draw next() {
    const std::scoped_lock lock(mutex_);
    return next_;
  }

  void set_next(Draw next) {
    const std::scoped_lock lock(mutex_);
    next_ = next;
  }

  Draw take(std::uint64_t count) {
    const std::scoped_lock lock(mutex_);
    return {next_.seed, std::exchange(next_.offset, next_.offset + count)};
  }

 private:
  std::mutex mutex_;
  Draw next_;
};

/// What the library keeps for one device. It is made on first use and never destroyed, so that
/// global tensors can be destroyed in any order.
template <Backend B>
class REPRISE_DETAIL_VISIBLE Context {
 public:
  using StreamPtr = typename StreamState<B>::Ptr;
  static constexpr int max_devices = 64;

  static int device_count() noexcept { return std::min(B::device_count(), max_devices); }

  /// Returns `ordinal` if there is such a device, without starting it.
  static int checked(int ordinal) {
    if (existing(ordinal) != nullptr) [[likely]]
      return ordinal;
    const int count = device_count();
    if (count == 0) B::require_devices();
    if (ordinal < 0 || ordinal >= count) {
      throw ArgumentError(text("there is no ", B::name, ':', ordinal, ": the device count is ",
                               count, ", and ordinals start at 0"));
    }
    return ordinal;
  }

  static Context* existing(int ordinal) noexcept {
    if (ordinal < 0 || ordinal >= max_devices) return nullptr;
    return table().contexts[static_cast<std::size_t>(ordinal)].load(std::memory_order_acquire);
  }

  static Context& of(int ordinal) {
    Process::require_not_forked();
    Context* context = existing(ordinal);
    return context != nullptr ? *context : create(checked(ordinal));
  }

  // Properties and generators are kept outside the contexts, so that querying or seeding a device
  // does not start it.

  static const DeviceProperties& properties(int ordinal) {
    const std::scoped_lock lock(table().creating);
    const DeviceProperties*& known = table().properties.at(static_cast<std::size_t>(ordinal));
    if (known == nullptr) known = new DeviceProperties(B::properties(ordinal));
    return *known;
  }

  static Generator& generator(int ordinal) {
    return table().generators.at(static_cast<std::size_t>(ordinal));
  }

  [[nodiscard]] Allocator<B>& allocator() noexcept { return allocator_; }
  [[nodiscard]] const StreamPtr& default_stream() const noexcept { return default_stream_; }

  [[nodiscard]] const StreamPtr& current_stream() const noexcept {
    const Current* current = current_streams();
    return current != nullptr && (*current)[slot_] ? (*current)[slot_] : default_stream_;
  }

  /// Returns the stream that was current.
  StreamPtr exchange_current_stream(StreamPtr stream) {
    StreamPtr previous = current_stream();
    if (current_streams() == nullptr) {
      current_streams() = new Current;
      static thread_local const ThreadExitCleanup cleanup;
    }
    (*current_streams())[slot_] = std::move(stream);
    return previous;
  }

 private:
  using Current = std::array<StreamPtr, max_devices>;

  struct Table {
    std::array<std::atomic<Context*>, max_devices> contexts{};
    std::array<Generator, max_devices> generators{};
    std::array<const DeviceProperties*, max_devices> properties{};
    std::mutex creating;
  };

  struct ThreadExitCleanup {
    ThreadExitCleanup() = default;
    ThreadExitCleanup(const ThreadExitCleanup&) = delete;
    ThreadExitCleanup& operator=(const ThreadExitCleanup&) = delete;
    ~ThreadExitCleanup() { delete std::exchange(current_streams(), nullptr); }
  };

  explicit Context(int ordinal)
      : slot_(static_cast<std::size_t>(ordinal)),
        allocator_(ordinal),
        default_stream_(StreamRegistry<B>::create(ordinal, 0)) {}

  [[gnu::cold]] static Context& create(int ordinal) {
    const std::scoped_lock lock(table().creating);
    if (existing(ordinal) == nullptr) {
      B::init(ordinal);
      table().contexts[static_cast<std::size_t>(ordinal)] = new Context(ordinal);
    }
    return *existing(ordinal);
  }

  static Table& table() noexcept {
    static constinit Table shared;
    return shared;
  }

  /// This is a plain pointer because that needs no thread-local initialisation guard, and can still
  /// be read by a global's destructor.
  static Current*& current_streams() noexcept {
    static thread_local Current* current = nullptr;
    return current;
  }

  std::size_t slot_;
  Allocator<B> allocator_;
  StreamPtr default_stream_;
};

/// Makes a stream and its device current while it lives.
template <Backend B>
class OnStream {
 public:
  explicit OnStream(const typename StreamState<B>::Ptr& stream)
      : context_(&Context<B>::of(stream->device())),
        on_device_(stream->device()),
        previous_(context_->exchange_current_stream(stream)) {}
  OnStream(const OnStream&) = delete;
  OnStream& operator=(const OnStream&) = delete;
  ~OnStream() { context_->exchange_current_stream(std::move(previous_)); }

 private:
  Context<B>* context_;
  typename B::OnDevice on_device_;
  typename StreamState<B>::Ptr previous_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
