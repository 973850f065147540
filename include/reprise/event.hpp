#pragma once

#include <reprise/concepts.hpp>
#include <reprise/detail/base/has_flag.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/event_state.hpp>
#include <reprise/device.hpp>
#include <reprise/event_flags.hpp>
#include <reprise/ipc_event_handle.hpp>
#include <reprise/tags.hpp>

#include <chrono>
#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI {

template <DeviceTag Tag>
class Stream;

/// What `elapsed_time` returns.
using Milliseconds = std::chrono::duration<double, std::milli>;

/// A point in a stream, for the host or other streams to wait for. Copies share one event. Until
/// it is first recorded it counts as reached.
///
/// A function that is being compiled may use events to fork and join streams. Its executable
/// neither records them nor waits for records from outside, so any other use throws `CaptureError`.
template <DeviceTag Tag = gpu<>, EventFlags Flags = EventFlags::none>
class Event {
  using B = detail::BackendOf<Tag>;
  using State = detail::EventState<B>;
  static constexpr bool timed = detail::has(Flags, EventFlags::timing);
  static constexpr bool interprocess = detail::has(Flags, EventFlags::interprocess);

  static_assert(!(timed && interprocess),
                "reprise: an interprocess event cannot have timing; use two events");
  static_assert(GpuTag<Tag> || !interprocess, "reprise: interprocess events are for gpu tags only");

 public:
  /// Makes an event for the streams of the current device.
  Event() : Event(Device<Tag>()) {}

  /// Makes an event for the streams of `device`.
  explicit Event(Device<Tag> device) {
    init<Tag>(device);
    inside_ =
        std::make_shared<State>(B::create_event(device.index(), Flags), device.index(), false);
  }

  /// `gpu<N>` converts to `gpu<>`. The reverse is explicit, and throws `ArgumentError` for another
  /// device.
  template <detail::MayMatch<Tag> From>
  explicit(!detail::Widens<From, Tag>) Event(const Event<From, Flags>& other)
      : inside_(detail::Inside::of(other)) {
    detail::ordinal_for<Tag>(inside_->device);
  }

  // A move makes a copy, so an event always has a handle.
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// Records the event after the work that `stream` has queued so far. Throws `ArgumentError` if
  /// the stream is on another device.
  template <DeviceTag Other>
  void record(const Stream<Other>& stream) const {
    detail::require_may_match<Tag, Other>();
    record_on(*detail::Inside::of(stream));
  }

  /// Records on the current stream of the event's device.
  void record() const { record_on(*detail::Context<B>::of(inside_->device).current_stream()); }

  /// Makes later work on `stream`, which may be on another GPU, wait for the event's latest
  /// `record`.
  template <DeviceTag Other>
  void wait(const Stream<Other>& stream) const {
    detail::require_same_kind<Tag, Other>();
    wait_on(*detail::Inside::of(stream));
  }

  /// Makes later work on the current stream wait for the event.
  void wait() const { wait_on(*detail::Context<B>::of(B::current_device()).current_stream()); }

  /// Whether the work before the event has finished.
  [[nodiscard]] bool query() const {
    inside_->require_current();
    return B::query(native_handle());
  }

  /// Blocks until the work before the event has finished.
  void synchronize() const {
    detail::Scope<B>::forbid_waiting();
    inside_->require_current();
    B::synchronize(native_handle());
  }

  /// The time from this event to `end`. Throws `ArgumentError` if either has not been recorded,
  /// or has not finished, and says which.
  template <DeviceTag Other, EventFlags OtherFlags>
    requires(timed && detail::has(OtherFlags, EventFlags::timing))
  [[nodiscard]] Milliseconds elapsed_time(const Event<Other, OtherFlags>& end) const {
    detail::require_may_match<Tag, Other>();
    const State& last = *detail::Inside::of(end);
    inside_->require_current();
    last.require_current();
    if (inside_->recorded.load(std::memory_order_relaxed) &&
        last.recorded.load(std::memory_order_relaxed) && inside_->device == last.device) {
      if (const auto ms = B::elapsed_ms(native_handle(), last.handle.get()))
        return Milliseconds(*ms);
    }
    refuse_elapsed(last);
  }

  /// This overload only gives a clear compile error for events without timing. It returns `void`,
  /// so that they do not satisfy `TimedEventLike`.
  template <DeviceTag Other, EventFlags OtherFlags>
  void elapsed_time(const Event<Other, OtherFlags>& /*end*/) const {
    static_assert(timed && detail::has(OtherFlags, EventFlags::timing),
                  "reprise: elapsed_time needs two events with timing; use TimedEvent");
  }

  /// The `cudaEvent_t`, which this event and its copies own.
  [[nodiscard]] typename B::Event native_handle() const noexcept { return inside_->handle.get(); }

  [[nodiscard]] Device<Tag> device() const { return inside_->device; }

  /// The handle with which another process opens this event. The event must outlive its use there.
  [[nodiscard]] IpcEventHandle ipc_handle() const {
    static_assert(interprocess, "reprise: ipc_handle needs EventFlags::interprocess");
    return B::export_event(native_handle());
  }

  /// Opens another process's event. Throws `ArgumentError` for one of this process.
  [[nodiscard]] static Event from_ipc_handle(const IpcEventHandle& handle,
                                             Device<Tag> device = {}) {
    static_assert(interprocess, "reprise: from_ipc_handle needs EventFlags::interprocess");
    init<Tag>(device);
    return Event(
        std::make_shared<State>(B::import_event(device.index(), handle), device.index(), true));
  }

  /// Two events are equal if one is a copy of the other.
  bool operator==(const Event&) const = default;

 private:
  friend detail::Inside;

  explicit Event(std::shared_ptr<State> state) : inside_(std::move(state)) {}

  void record_on(const detail::StreamState<B>& stream) const {
    if (stream.device() != inside_->device) [[unlikely]] {
      throw ArgumentError(detail::text("an event of ", device(),
                                       " cannot be recorded on a stream of ", B::name, ':',
                                       stream.device(), "; make the event on the stream's device"));
    }
    auto* const scope = detail::Scope<B>::current();
    if (scope != nullptr) [[unlikely]] {
      if (interprocess)
        throw CaptureError(
            "the function records an interprocess event, which its executable would not do; record "
            "it after the call");
      scope->note_record(inside_);
    }
    B::record(native_handle(), stream.handle());
    inside_->recorded.store(true, std::memory_order_relaxed);
    inside_->belongs_to_function.store(scope != nullptr, std::memory_order_relaxed);
  }

  void wait_on(detail::StreamState<B>& stream) const {
    if (auto* const scope = detail::Scope<B>::current()) [[unlikely]]
      scope->note_wait(inside_);
    inside_->require_current();
    stream.wait(native_handle());
  }

  [[noreturn]] void refuse_elapsed(const State& end) const {
    if (!inside_->recorded || !end.recorded) {
      throw ArgumentError(detail::text("elapsed_time: the ", inside_->recorded ? "end" : "start",
                                       " event was not recorded; record both first"));
    }
    if (inside_->device != end.device) {
      throw ArgumentError("elapsed_time: the events are on two devices, whose clocks differ");
    }
    throw ArgumentError(detail::text("elapsed_time: the ", query() ? "end" : "start",
                                     " event has not finished; synchronize it first"));
  }

  std::shared_ptr<State> inside_;
};

/// An event with `elapsed_time`.
template <DeviceTag Tag = gpu<>>
using TimedEvent = Event<Tag, EventFlags::timing>;

}  // namespace reprise::inline REPRISE_ABI
