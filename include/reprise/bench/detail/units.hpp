#pragma once

#include <reprise/bench/seconds.hpp>
#include <reprise/bench/time_unit.hpp>

#include <array>
#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

// Numbers as text, through to_chars so that no locale can put a comma in a report.
namespace reprise::inline REPRISE_ABI::bench::detail {

inline double in_unit(Seconds time, TimeUnit unit) {
  return time.count() * std::array{1e9, 1e6, 1e3, 1.0}.at(static_cast<std::size_t>(unit));
}

/// The shortest text that reads back as `value`.
inline std::string format_exact(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

inline std::string format_fixed(double value, int decimals) {
  std::array<char, 32> text{};
  const auto [end, error] = std::to_chars(text.data(), text.data() + text.size(), value,
                                          std::chars_format::fixed, decimals);
  return error == std::errc{} ? std::string{text.data(), end} : format_exact(value);
}

/// Four digits in the unit that suits them; each of `units` is a thousand of the one before.
inline std::string format_scaled(double value, std::span<const std::string_view> units) {
  // The thresholds are where rounding would carry into a fifth digit.
  std::size_t unit = 0;
  for (; value >= 999.95 && unit + 1 < units.size(); ++unit) {
    value /= 1000;
  }
  const int decimals = 1 + (value < 99.995 ? 1 : 0) + (value < 9.9995 ? 1 : 0);
  return format_fixed(value, decimals).append(units[unit]);
}

/// With no `unit`, it takes the one that suits the time.
inline std::string format_time(Seconds time, std::optional<TimeUnit> unit = {}) {
  constexpr std::array<std::string_view, 4> units{" ns", " us", " ms", " s"};
  return format_scaled(in_unit(time, unit.value_or(TimeUnit::ns)),
                       unit ? std::span(units).subspan(static_cast<std::size_t>(*unit), 1)
                            : std::span<const std::string_view>(units));
}

/// With a decimal prefix, ready for a unit to follow: "1.500 G".
inline std::string format_amount(double amount) {
  constexpr std::array<std::string_view, 5> prefixes{" ", " k", " M", " G", " T"};
  return format_scaled(amount, prefixes);
}

}  // namespace reprise::inline REPRISE_ABI::bench::detail
