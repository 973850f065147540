#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <exception>
#include <optional>
#include <string_view>
#include <utility>

// Running a function while its stream is captured.

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/stream_registry.hpp>
#include <reprise/detail/runtime/graphs.hpp>

namespace reprise::detail {

/// Zeroes the stack below the caller. Whatever is left there ends up in the padding of kernels'
/// parameters, where it could pass for a pointer, and would be saved.
[[gnu::noinline]] inline void clear_stack() {
  std::array<std::byte, std::size_t{16} << 10> below;  // NOLINT(*-member-init): set next
  explicit_bzero(below.data(), below.size());
}

/// Ends a capture in which the function has thrown, and throws what explains that best.
template <Backend B>
[[noreturn]] void abandon(typename B::Stream stream, const std::exception_ptr& thrown) {
  bool broken = false;
  try {
    B::Graphs::end_capture(stream);
  } catch (const Error& error) {
    broken = std::string_view(error.what()).ends_with(capture_mistake::broken);
  }
  try {
    std::rethrow_exception(thrown);
  } catch (const CaptureError&) {
    throw;
  } catch (const std::exception& error) {
    if (!broken) throw;
    std::throw_with_nested(
        CaptureError(text("the function failed while it was being captured, with \"", error.what(),
                          "\": ", capture_mistake::broken)));
  }
}

/// A capture, or the part of a tentative one that came before it broke.
struct Recorded {
  Capture capture;
  bool partial = false;
};

/// Captures `work()`. Whatever that throws, no stream is left capturing.
///
/// A `tentative` capture is for a function's first run, in which libraries may allocate and load
/// code. If one of them breaks the capture, and the function throws for it, the result is partial.
template <Backend B, class Work>
Recorded record(const typename StreamState<B>::Ptr& stream, bool tentative, Work work) {
  const OnStream<B> on(stream);
  const auto handle = stream->handle();
  const auto undisturbed = StreamRegistry<B>::hold_off_synchronizing();
  typename B::Graphs::EscapeWatch escaped;
  decltype(B::Graphs::begin_tentative_capture(handle)) open{};
  if (tentative) {
    open = B::Graphs::begin_tentative_capture(handle);
  } else {
    B::Graphs::begin_capture(handle);
  }

  std::exception_ptr thrown;
  std::optional<Capture> salvaged;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  try {
    if (thrown && tentative) salvaged = B::Graphs::salvage(handle, open);
  } catch (const Error&) {
    // The function's own exception says more.
  }
  if (salvaged && !first_host_node(salvaged->graph)) {  // whose arguments go with the capture
    try {
      B::Graphs::end_capture(handle);
    } catch (const Error&) {
      // It is known to be broken.
    }
    return {std::move(*salvaged), true};
  }
  if (thrown) abandon<B>(handle, thrown);

  Capture capture = B::Graphs::end_capture(handle);
  if (!tentative && !escaped.work.empty())
    throw CaptureError(text(escaped.work, " ran outside the capture. ", capture_mistake::escaped));
  return {std::move(capture)};
}

}  // namespace reprise::detail
