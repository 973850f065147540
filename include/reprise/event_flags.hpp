#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstdint>

namespace reprise::inline REPRISE_ABI {

/// What an `Event` can do beyond ordering work. Combine flags with `|`.
enum class EventFlags : std::uint8_t {
  none = 0,
  timing = 1,        ///< It has `elapsed_time`, and costs more to record.
  blocking = 2,      ///< `synchronize` sleeps instead of spinning.
  interprocess = 4,  ///< Another process can open it. GPU only, and never with `timing`.
};

constexpr EventFlags operator|(EventFlags a, EventFlags b) noexcept {
  return static_cast<EventFlags>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

}  // namespace reprise::inline REPRISE_ABI
