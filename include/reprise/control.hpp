#pragma once

// Loops and branches that the device decides.
//
// Inside `compile`, the device reads the flag, so the host never waits. Elsewhere the host reads
// it, and calls the bodies. Either way, the work follows that on the current stream of the flag's
// device. Both functions throw `ArgumentError` for a flag whose rank is not 0.
//
// In `compile`, a body must do the same work each time, and leave nothing on the host for later
// code. So it writes to tensors that were made before it. It throws `CaptureError` otherwise, or if
// it draws random numbers, or if bodies nest more than 8 deep.

#include <reprise/detail/api/control.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>

namespace reprise::inline REPRISE_ABI {

/// `bool`, const or not.
template <class T>
concept FlagElement = std::same_as<std::remove_const_t<T>, bool>;

/// A function that takes and returns nothing.
template <class F>
concept Body = std::invocable<F&> && std::is_void_v<std::invoke_result_t<F&>>;

/// Runs `body` while `more` is true, but at most `max_turns` times. The body clears `more` to end
/// the loop, so that is still true if the bound ended it. Throws `ArgumentError` unless `max_turns`
/// is from 0 to 2^32 - 1.
template <FlagElement T, DeviceTag Tag, Body Work>
void while_loop(const Tensor<T, Tag>& more, std::int64_t max_turns, Work&& body) {
  detail::decide<detail::BackendOf<Tag>>(
      {detail::Inside::of(more), detail::checked_turns(max_turns), [&] { body(); }});
}

/// Runs `then` if `condition` is true, and `otherwise` if it is not.
template <FlagElement T, DeviceTag Tag, Body Then, Body Otherwise>
void if_else(const Tensor<T, Tag>& condition, Then&& then, Otherwise&& otherwise) {
  detail::decide<detail::BackendOf<Tag>>(
      {detail::Inside::of(condition), std::nullopt, [&] { then(); }, [&] { otherwise(); }});
}

/// Runs `then` if `condition` is true.
template <FlagElement T, DeviceTag Tag, Body Then>
void if_else(const Tensor<T, Tag>& condition, Then&& then) {
  detail::decide<detail::BackendOf<Tag>>(
      {detail::Inside::of(condition), std::nullopt, [&] { then(); }});
}

}  // namespace reprise::inline REPRISE_ABI
