#pragma once

// Running a function while its stream is captured.

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// How a function's run in a capture ended.
enum class Ending : std::uint8_t {
  returned,
  threw,
  broke,  ///< It threw after a call had broken the capture, as a library's first call may.
};

/// The work that a capture recorded, up to any exception.
struct Recorded {
  Capture capture;
  Ending ending = Ending::returned;
  std::exception_ptr failure{};  ///< Why this is not a capture that calls can replay.
};

/// What to throw for a function that threw in a broken capture.
inline std::exception_ptr blame_broken_capture(const std::exception_ptr& thrown) try {
  try {
    std::rethrow_exception(thrown);
  } catch (const CaptureError&) {
    throw;
  } catch (const std::exception& error) {
    std::throw_with_nested(
        CaptureError(text("the function failed while it was being captured, with \"", error.what(),
                          "\": ", capture_mistake::broken)));
  }
} catch (...) {
  return std::current_exception();
}

/// Ends a capture in which the function has thrown. If its work cannot be read, this throws too.
template <Backend B, class Open>
Recorded end_failed_capture(typename B::Stream stream, Open open,
                            const std::exception_ptr& thrown) {
  std::optional<Capture> salvaged;
  try {
    salvaged = B::Graphs::salvage(open);
  } catch (const Error&) {
    // The function's own exception says more.
  }
  bool broken = false;
  try {
    return {B::Graphs::end_capture(stream), Ending::threw, thrown};
  } catch (const Error& error) {
    broken = std::string_view(error.what()).ends_with(capture_mistake::broken);
  }
  const std::exception_ptr failure = broken ? blame_broken_capture(thrown) : thrown;
  // A host node's arguments have gone with the capture.
  if (!salvaged || first_host_node(salvaged->graph)) std::rethrow_exception(failure);
  return {std::move(*salvaged), broken ? Ending::broke : Ending::threw, failure};
}

/// Captures `work()`. Whatever that throws, no stream is left capturing. In a `relaxed` capture,
/// libraries may allocate and load code.
template <Backend B, class Work>
Recorded record(const typename StreamState<B>::Ptr& stream, bool relaxed, Work work) {
  const OnStream<B> on(stream);
  const auto handle = stream->handle();
  const auto undisturbed = StreamRegistry<B>::hold_off_synchronizing();
  typename B::Graphs::EscapeWatch escaped;
  const auto open = B::Graphs::begin_salvageable_capture(handle, relaxed);
  try {
    work();
  } catch (...) {
    return end_failed_capture<B>(handle, open, std::current_exception());
  }
  Recorded recorded{B::Graphs::end_capture(handle)};
  if (!escaped.work.empty()) {
    recorded.failure = std::make_exception_ptr(
        CaptureError(text(escaped.work, " ran outside the capture. ", capture_mistake::escaped)));
  }
  return recorded;
}

}  // namespace reprise::inline REPRISE_ABI::detail
