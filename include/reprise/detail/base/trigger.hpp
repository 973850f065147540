#pragma once

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::detail {

/// When a patched kernel lets the next one be launched. That one then takes room on the GPU while
/// it waits, so sooner is not always faster. Files hold these numbers.
enum class Trigger : std::uint8_t {
  at_end = 0,
  after_wait = 1,   ///< Once the kernel before it has ended.
  before_wait = 2,  ///< As soon as it has started.
};

inline constexpr std::array all_triggers{Trigger::at_end, Trigger::after_wait,
                                         Trigger::before_wait};

}  // namespace reprise::inline REPRISE_ABI::detail
