#pragma once

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace reprise::inline REPRISE_ABI::bench {

/// The unit of the times in a report.
enum class TimeUnit : std::uint8_t { ns, us, ms, s };

/// "ns", "us", "ms" or "s".
constexpr std::string_view name_of(TimeUnit unit) {
  return std::array{"ns", "us", "ms", "s"}.at(static_cast<std::size_t>(unit));
}

}  // namespace reprise::inline REPRISE_ABI::bench
