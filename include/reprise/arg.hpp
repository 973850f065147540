#pragma once

#include <reprise/detail/api/arguments.hpp>
#include <reprise/tags.hpp>

#include <string_view>

namespace reprise::inline REPRISE_ABI {

/// What a call accepts as an argument: a tensor, the `Outputs` of a call with one output, or a host
/// number. Each may be named with `arg`.
template <class T>
concept CallArgument = requires(const T& value) { detail::to_argument<cpu>(value); };

/// Names an argument in a call: `exe(a, arg("b") = b)`. Named arguments follow the others.
[[nodiscard]] constexpr detail::Name arg(std::string_view name) noexcept { return {name}; }

}  // namespace reprise::inline REPRISE_ABI
