#pragma once

#include <reprise/concepts.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/device/callback.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/device.hpp>
#include <reprise/event.hpp>
#include <reprise/tags.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <type_traits>
#include <utility>

namespace reprise::inline REPRISE_ABI {

/// How urgent a stream's kernels are: lower is more urgent. A value that the device lacks becomes
/// the nearest one that it has, and `Priority{-2}` makes any value.
enum class Priority : int {  // NOLINT(performance-enum-size): CUDA's type
  high = -1,
  normal = 0,
};

/// A queue of work that runs in order on one device. Copies share one stream. reprise's streams are
/// all non-blocking: none waits for CUDA's stream 0. Dropping a stream does not wait for its work.
template <DeviceTag Tag = gpu<>>
class Stream {
  using B = detail::BackendOf<Tag>;
  using Registry = detail::StreamRegistry<B>;

 public:
  /// The back end's handle, which is `cudaStream_t` for a GPU.
  using NativeHandle = typename B::Stream;

  /// Creates a stream on the current device.
  Stream() : Stream(Device<Tag>()) {}
  /// Creates a stream with this priority on the current device.
  explicit Stream(Priority priority) : Stream(Device<Tag>(), priority) {}

  /// Creates a stream on `device`.
  explicit Stream(Device<Tag> device, Priority priority = Priority::normal) {
    init<Tag>(device);
    inside_ = Registry::create(device.index(), static_cast<int>(priority));
  }

  /// A lone integer could be a device, a priority or CUDA's stream 0. Write which one.
  template <std::integral Ambiguous>
  explicit Stream(Ambiguous) = delete;  // write Stream(Device(n)) or Stream(Priority{n})

  /// `gpu<N>` converts to `gpu<>`. The reverse is explicit, and throws `ArgumentError` for another
  /// device.
  template <detail::MayMatch<Tag> From>
  explicit(!detail::Widens<From, Tag>) Stream(const Stream<From>& other)
      : Stream(detail::Inside::Key{}, detail::Inside::of(other)) {}

  // A move makes a copy, so a stream always has a handle.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  /// Wraps a stream that other code owns, which must stay alive while the result or a copy is in
  /// use. Keep the result: once it is gone, the next stream to use one of its tensors has to wait
  /// for the whole device. Throws `CaptureError` for a stream that is being captured, unless it was
  /// borrowed before, and `ArgumentError` for `cudaStreamPerThread`.
  [[nodiscard]] static Stream borrow(NativeHandle handle) {
    Stream stream(detail::Inside::Key{}, Registry::borrow(handle));
    init<Tag>(stream.device());
    return stream;
  }

  /// The same for a wrapper such as `cuda::stream_ref`.
  template <class Wrapper>
    requires requires(const Wrapper& wrapper) {
      { wrapper.get() } -> std::same_as<NativeHandle>;
    }
  [[nodiscard]] static Stream borrow(const Wrapper& wrapper) {
    return borrow(wrapper.get());
  }

  /// Whether all queued work has finished.
  [[nodiscard]] bool query() const { return B::query(native_handle()); }

  /// Blocks until all queued work has finished, then throws what a host callback threw, if one did.
  void synchronize() const {
    detail::Scope<B>::forbid_waiting();
    B::synchronize(native_handle());
    detail::Context<B>::of(inside_->device()).allocator().collect();
    inside_->rethrow_failure();
  }

  /// Records a new event after the work queued so far, and returns it.
  [[nodiscard]] Event<Tag> record_event() const { return record_event(Event<Tag>(device())); }

  /// Records `event` here, and returns it.
  template <DeviceTag Other, EventFlags Flags>
  Event<Other, Flags> record_event(const Event<Other, Flags>& event) const {
    event.record(*this);
    return event;
  }

  /// Makes later work here wait for `event`, which may be another GPU's.
  template <DeviceTag Other, EventFlags Flags>
  void wait_event(const Event<Other, Flags>& event) const {
    event.wait(*this);
  }

  /// Makes later work here wait for what `other` has queued so far, and nothing after it.
  template <DeviceTag Other>
  void wait_stream(const Stream<Other>& other) const {
    detail::require_same_kind<Tag, Other>();
    detail::Inside::of(other)->precede(*inside_);
  }

  /// Calls `callback` on another thread when the stream reaches this point, and blocks the stream
  /// until it returns. It must not call CUDA or reprise. The callback object is destroyed later, on
  /// a thread that may call them. `synchronize` rethrows its exception: this stream's or, if the
  /// callback is part of a graph, the default stream's.
  template <std::invocable Callback>
  void enqueue(Callback callback) const {
    detail::enqueue_callback<B>(inside_, std::move(callback));
  }

  /// The `cudaStream_t`, to pass to `<<<>>>`, CUB, Thrust or cuBLAS.
  [[nodiscard]] NativeHandle native_handle() const noexcept { return inside_->handle(); }
  /// No other stream of this process, past or future, has this number.
  [[nodiscard]] std::uint64_t id() const noexcept { return inside_->id(); }
  [[nodiscard]] Device<Tag> device() const { return inside_->device(); }
  /// The priority that the stream has, after clamping to the device's range.
  [[nodiscard]] Priority priority() const noexcept { return Priority{inside_->priority()}; }

  template <detail::SameKind<Tag> Other>
  bool operator==(const Stream<Other>& other) const noexcept {
    return id() == other.id();
  }

  /// Prints "Stream(gpu:0, id 13, priority 0)".
  friend std::ostream& operator<<(std::ostream& out, const Stream& stream) {
    return out << "Stream(" << stream.device() << ", id " << stream.id() << ", priority "
               << stream.inside_->priority() << ')';
  }

 private:
  friend detail::Inside;

  Stream(detail::Inside::Key /*key*/, typename Registry::Ptr state) : inside_(std::move(state)) {
    detail::ordinal_for<Tag>(inside_->device());
  }

  typename Registry::Ptr inside_;
};

/// A parameter that takes a stream, or nothing for the current stream of a tensor's device.
template <DeviceTag Tag>
using OptionalStream = std::type_identity_t<std::optional<Stream<Tag>>>;

/// The stream that is current on a device until another is set. All threads share it, and it is not
/// CUDA's stream 0.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Stream<Tag> default_stream(DeviceOrOrdinal<Tag> device = {}) {
  return detail::Inside::make<Stream<Tag>>(
      detail::ContextOf<Tag>::of(device.index()).default_stream());
}

/// The stream on which the calling thread queues its work for a device.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] Stream<Tag> current_stream(DeviceOrOrdinal<Tag> device = {}) {
  return detail::Inside::make<Stream<Tag>>(
      detail::ContextOf<Tag>::of(device.index()).current_stream());
}

/// Whether work on a device's current stream is being captured into a graph, by `compile` or by
/// other code. It is false in the eager runs of `compile`, and does not start the device.
template <DeviceTag Tag = gpu<>>
[[nodiscard]] bool is_current_stream_capturing(DeviceOrOrdinal<Tag> device = {}) {
  return is_initialized<Tag>(device) &&
         detail::BackendOf<Tag>::is_capturing(current_stream<Tag>(device).native_handle());
}

/// Makes `stream` current on its device, and that device current, for the calling thread.
template <DeviceTag Tag>
void set_current_stream(const Stream<Tag>& stream) {
  set_device<Tag>(stream.device());
  detail::ContextOf<Tag>::of(stream.device().index())
      .exchange_current_stream(detail::Inside::of(stream));
}

/// Makes a stream and its device current until the end of the scope, then restores both.
template <DeviceTag Tag = gpu<>>
class [[nodiscard]] StreamGuard {
 public:
  explicit StreamGuard(const Stream<Tag>& stream) : on_(detail::Inside::of(stream)) {}

 private:
  detail::OnStream<detail::BackendOf<Tag>> on_;
};

}  // namespace reprise::inline REPRISE_ABI

template <reprise::DeviceTag Tag>
struct std::hash<reprise::Stream<Tag>> {  // NOLINT(bugprone-std-namespace-modification): our type
  std::size_t operator()(const reprise::Stream<Tag>& stream) const noexcept {
    return std::hash<std::uint64_t>{}(stream.id());
  }
};
