#pragma once

#include <reprise/bench/context.hpp>
#include <reprise/bench/detail/units.hpp>
#include <reprise/bench/result.hpp>

#include <nlohmann/json.hpp>

#include <ostream>
#include <span>
#include <string>
#include <variant>

namespace reprise::inline REPRISE_ABI::bench {
namespace detail {

inline nlohmann::ordered_json json_entry(const Result& result, const Measurement& measured,
                                         TimeUnit unit) {
  const auto time = [&](Seconds value) {
    return in_unit(value, result.is_relative() ? TimeUnit::s : unit);
  };
  nlohmann::ordered_json entry{{"name", result.name},
                               {"run_name", result.name},
                               {"run_type", "iteration"},
                               {"repetition_index", result.repetition},
                               {"iterations", measured.iterations},
                               {"real_time", time(measured.median)},
                               {"cpu_time", time(measured.cpu)},
                               {"p99_time", time(measured.p99)},
                               {"time_unit", name_of(unit)},
                               {"samples", measured.samples},
                               {"noise", measured.noise},
                               {"settled", measured.settled}};
  if (!result.aggregate.empty()) {
    entry.erase("repetition_index");
    entry["run_name"] = result.name.substr(0, result.name.rfind('_'));
    entry["run_type"] = "aggregate";
    entry["aggregate_name"] = result.aggregate;
    entry["aggregate_unit"] = result.is_relative() ? "percentage" : "time";
  }
  if (result.baseline) {
    entry["baseline"] = *result.baseline;
  }
  if (measured.ratio) {
    entry["ratio"] = *measured.ratio;
  }
  if (measured.bytes_per_second) {
    entry["bytes_per_second"] = *measured.bytes_per_second;
  }
  if (measured.items_per_second) {
    entry["items_per_second"] = *measured.items_per_second;
  }
  if (measured.on_device) {
    entry["device"] = measured.on_device->device;
    entry["mode"] = name_of(measured.on_device->mode);
    entry["host_time"] = time(measured.on_device->host);
    entry["gated"] = measured.on_device->gated;
  }
  if (!measured.warnings.empty()) {
    entry["warnings"] = measured.warnings;
  }
  // Nested, so that no counter's name can collide with a key above.
  for (const auto& [name, value] : measured.counters) {
    entry["counters"][name] = value;
  }
  return entry;
}

inline nlohmann::ordered_json json_entry(const Result& result, const std::string& reason) {
  return {{"name", result.name}, {"repetition_index", result.repetition}, {"reason", reason}};
}

}  // namespace detail

/// Writes a document that Google Benchmark's compare.py reads. That script takes a time from each
/// entry of "benchmarks", so results that have none go under "skipped" and "failed".
inline void write_json(std::ostream& out, const Context& context, std::span<const Result> results,
                       TimeUnit unit = TimeUnit::ns) {
  using Json = nlohmann::ordered_json;
  Json document{{"format", "reprise.bench"}, {"version", 1},
                {"context", Json::object()}, {"benchmarks", Json::array()},
                {"skipped", Json::array()},  {"failed", Json::array()}};
  for (const auto& [key, value] : context) {
    document["context"][key] = value;
  }
  for (const Result& result : results) {
    if (const auto* skipped = std::get_if<Skipped>(&result.outcome)) {
      document["skipped"].push_back(detail::json_entry(result, skipped->reason));
    } else if (const auto* failed = std::get_if<Failed>(&result.outcome)) {
      document["failed"].push_back(detail::json_entry(result, failed->reason));
    } else {
      const auto& measured = std::get<Measurement>(result.outcome);
      document["benchmarks"].push_back(detail::json_entry(result, measured, unit));
    }
  }
  // A stray byte in an exception's message must not cost the whole run's results.
  out << document.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace reprise::inline REPRISE_ABI::bench
