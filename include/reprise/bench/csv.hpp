#pragma once

#include <reprise/bench/detail/units.hpp>
#include <reprise/bench/result.hpp>

#include <optional>
#include <ostream>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {
namespace detail {

/// Quotes `text` as RFC 4180 does. A spreadsheet would still run a leading '=' and its like as a
/// formula, so those get an apostrophe.
inline std::string csv_text(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char c : text) {
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell + '"';
}

inline std::string csv_number(std::optional<double> value) {
  return value ? format_exact(*value) : "";
}

inline std::string csv_list(std::span<const std::string> texts) {
  std::string joined;
  for (const std::string& text : texts) {
    joined.append(joined.empty() ? "" : "; ").append(text);
  }
  return joined.empty() ? "" : csv_text(joined);
}

inline std::set<std::string> counter_names(std::span<const Result> results) {
  std::set<std::string> names;
  for (const Result& result : results) {
    if (const auto* measured = std::get_if<Measurement>(&result.outcome)) {
      for (const auto& counter : measured->counters) {
        names.insert(counter.first);
      }
    }
  }
  return names;
}

/// The cells of one result. For a skipped or failed one, they end at the reason.
inline std::vector<std::string> csv_row(const Result& result, const std::set<std::string>& counters,
                                        TimeUnit unit) {
  const auto time = [&](Seconds value) {
    return csv_number(in_unit(value, result.is_relative() ? TimeUnit::s : unit));
  };
  std::vector<std::string> row{csv_text(result.name), std::to_string(result.repetition)};
  if (const auto* skipped = std::get_if<Skipped>(&result.outcome)) {
    row.insert(row.end(), {"skipped", csv_text(skipped->reason)});
  } else if (const auto* failed = std::get_if<Failed>(&result.outcome)) {
    row.insert(row.end(), {"failed", csv_text(failed->reason)});
  } else {
    const auto& measured = std::get<Measurement>(result.outcome);
    row.insert(row.end(),
               {measured.settled ? "ok" : "unsettled", "", std::to_string(measured.samples),
                std::to_string(measured.iterations), time(measured.median), time(measured.cpu),
                time(measured.p99), result.is_relative() ? "" : std::string{name_of(unit)},
                csv_number(measured.noise), result.baseline ? csv_text(*result.baseline) : "",
                csv_number(measured.ratio), csv_number(measured.bytes_per_second),
                csv_number(measured.items_per_second)});
    const auto& timing = measured.on_device;
    row.insert(row.end(), {timing ? csv_text(timing->device) : "", timing ? time(timing->host) : "",
                           csv_list(measured.warnings)});
    for (const std::string& name : counters) {
      const auto found = measured.counters.find(name);
      row.push_back(found == measured.counters.end() ? "" : csv_number(found->second));
    }
  }
  return row;
}

inline void write_csv_row(std::ostream& out, std::span<const std::string> cells) {
  const char* separator = "";
  for (const std::string& cell : cells) {
    out << separator << cell;
    separator = ",";
  }
  out << '\n';
}

}  // namespace detail

/// Writes a heading and a row for each result. Each counter has a column, after the fixed ones.
inline void write_csv(std::ostream& out, std::span<const Result> results,
                      TimeUnit unit = TimeUnit::ns) {
  std::vector<std::string> heading{
      "name",      "repetition_index", "status",           "reason",    "samples",   "iterations",
      "real_time", "cpu_time",         "p99_time",         "time_unit", "noise",     "baseline",
      "ratio",     "bytes_per_second", "items_per_second", "device",    "host_time", "warnings"};
  const std::set<std::string> counters = detail::counter_names(results);
  for (const std::string& name : counters) {
    heading.push_back(detail::csv_text(name));
  }
  detail::write_csv_row(out, heading);

  for (const Result& result : results) {
    std::vector<std::string> row = detail::csv_row(result, counters, unit);
    row.resize(heading.size());
    detail::write_csv_row(out, row);
  }
}

}  // namespace reprise::inline REPRISE_ABI::bench
