#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/late_release.hpp>
#include <reprise/detail/device/stream_state.hpp>

#include <exception>
#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Queues a call of `function` on the host. In a capture, every replay calls it.
template <Backend B, class Function>
void enqueue_callback(const typename StreamState<B>::Ptr& stream, Function function) {
  struct Callback {
    Function function;
    typename StreamState<B>::Ptr reports_to;

    static void run(void* pointer) noexcept {
      auto& self = *static_cast<Callback*>(pointer);
      try {
        self.function();
      } catch (...) {
        self.reports_to->note_failure(std::current_exception());
      }
    }

    static void run_once(void* held) noexcept {
      run(static_cast<LateRelease*>(held)->get());
      LateRelease::drop(held);
    }
  };

  LateRelease::collect<B>();
  auto callback =
      std::make_shared<Callback>(Callback{std::move(function), stream->shared_from_this()});
  if (B::is_capturing(stream->handle())) {
    // A replay may run on any stream.
    callback->reports_to = Context<B>::of(stream->device()).default_stream();
    keep_in_capture<B>(stream->handle(), callback);
    return B::enqueue(stream->handle(), &Callback::run, callback.get());
  }
  auto held = std::make_unique<LateRelease>(std::move(callback));
  B::enqueue(stream->handle(), &Callback::run_once, held.get());
  static_cast<void>(held.release());  // NOLINT(bugprone-unused-return-value): the stream's now
}

}  // namespace reprise::inline REPRISE_ABI::detail
