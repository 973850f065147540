#pragma once

#include <reprise/event_flags.hpp>

namespace reprise::inline REPRISE_ABI::detail {

constexpr bool has(EventFlags flags, EventFlags wanted) noexcept {
  return (static_cast<unsigned>(flags) & static_cast<unsigned>(wanted)) != 0;
}

}  // namespace reprise::inline REPRISE_ABI::detail
