#pragma once

// Concepts for code that works with any stream or event: reprise's on either tag, or a program's
// own.

#include <reprise/tags.hpp>

#include <chrono>
#include <concepts>

namespace reprise::inline REPRISE_ABI {

/// A queue of work that runs in order.
template <class S>
concept StreamLike =
    std::copy_constructible<S> && std::equality_comparable<S> && requires(const S& stream) {
      { stream.query() } -> std::same_as<bool>;
      stream.synchronize();
      stream.wait_stream(stream);
      stream.wait_event(stream.record_event());
      stream.native_handle();
    };

/// A point in a stream that the host or other streams can wait for.
template <class E>
concept EventLike = std::move_constructible<E> && requires(E& event) {
  event.record();
  event.wait();
  { event.query() } -> std::same_as<bool>;
  event.synchronize();
  event.native_handle();
};

/// An event that can measure the time from itself to another event.
template <class E>
concept TimedEventLike = EventLike<E> && requires(const E& event) {
  { event.elapsed_time(event) } -> std::convertible_to<std::chrono::duration<double, std::milli>>;
};

}  // namespace reprise::inline REPRISE_ABI
