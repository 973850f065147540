#pragma once

#include <reprise/bench/context.hpp>
#include <reprise/bench/detail/units.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/bench/time_unit.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace reprise::inline REPRISE_ABI::bench {

/// How a `ConsoleTable` looks.
struct ConsoleStyle {
  std::optional<TimeUnit> unit{};  ///< With none, each time has the unit that suits it.
  bool color = false;              ///< Names are green, or red for a failure.
};

/// A table for people, written row by row so that a long run shows its progress.
class ConsoleTable {
 public:
  /// Writes the context and the heading, with room for the longest of `names`.
  ConsoleTable(std::ostream& out, const Context& context, std::span<const std::string> names,
               ConsoleStyle style = {})
      : out_{&out}, style_{style} {
    for (const std::string& name : names) {
      name_width_ = std::max(name_width_, name.size());
    }
    for (const auto& [key, value] : context) {
      out << printable(key) << ": " << printable(value) << '\n';
    }
    const std::string heading =
        name_cell(name_heading) + cells({"Median", "p99", "Noise", "Samples", "Ratio"});
    out << "Times are for one iteration. p99 is over sample means, not over single iterations.\n\n"
        << heading << '\n'
        << std::string(heading.size(), '-') << '\n'
        << std::flush;
  }

  /// Writes one row.
  void add(const Result& result) {
    const std::string rest = std::visit(
        [&](const auto& outcome) { return this->describe(outcome, result); }, result.outcome);
    std::string name = printable(name_cell(result.name));
    if (style_.color) {
      name = (std::holds_alternative<Failed>(result.outcome) ? "\x1b[31m" : "\x1b[32m") + name +
             "\x1b[m";
    }
    *out_ << name << printable(rest) << '\n';
    if (const auto* measured = std::get_if<Measurement>(&result.outcome)) {
      for (const std::string& warning : measured->warnings) {
        *out_ << "  warning: " << printable(warning) << '\n';
      }
    }
    out_->flush();
  }

 private:
  static constexpr std::string_view name_heading = "Benchmark";

  // Names and messages may come from a file, and must not send escape sequences to the terminal or
  // break a row.
  static std::string printable(std::string text) {
    const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7f; };
    std::replace_if(text.begin(), text.end(), is_control, ' ');
    return text;
  }

  [[nodiscard]] std::string name_cell(std::string_view name) const {
    return std::string{name}.append(name_width_ - std::min(name_width_, name.size()), ' ');
  }

  static std::string cells(const std::array<std::string, 5>& texts) {
    constexpr std::size_t width = 10;
    std::string row;
    for (const std::string& text : texts) {
      row.append(width - std::min(width - 1, text.size()), ' ').append(text);
    }
    return row;
  }

  [[nodiscard]] std::string describe(const Measurement& measured, const Result& result) const {
    using detail::format_fixed;
    if (result.is_relative()) {
      const auto percent = [](Seconds part) { return format_fixed(100 * part.count(), 2) + " %"; };
      return cells({percent(measured.median), percent(measured.p99), "-", "-", "-"});
    }
    const auto time = [&](Seconds value) { return detail::format_time(value, style_.unit); };
    std::string row =
        cells({time(measured.median), time(measured.p99),
               format_fixed(100 * measured.noise, 1) + '%', std::to_string(measured.samples),
               measured.ratio ? format_fixed(*measured.ratio, 3) + 'x' : "-"});
    if (measured.ratio && result.baseline) {
      row += " of " + *result.baseline;
    }
    if (measured.on_device) {
      row += "  on the device; host " + time(measured.on_device->host);
    }
    if (measured.bytes_per_second) {
      row += "  " + detail::format_amount(*measured.bytes_per_second) + "B/s";
    }
    if (measured.items_per_second) {
      row += "  " + detail::format_amount(*measured.items_per_second) + "items/s";
    }
    for (const auto& [name, value] : measured.counters) {
      row += "  " + name + '=' + detail::format_exact(value);
    }
    return measured.settled ? row : row + "  (unsettled)";
  }

  static std::string describe(const Skipped& skipped, const Result& /*result*/) {
    return "  skipped: " + skipped.reason;
  }

  static std::string describe(const Failed& failed, const Result& /*result*/) {
    return "  FAILED: " + failed.reason;
  }

  std::ostream* out_;
  ConsoleStyle style_;
  std::size_t name_width_ = name_heading.size();
};

}  // namespace reprise::inline REPRISE_ABI::bench
