#pragma once

// The default, human-readable output of `inspect`.

#include <reprise/bench/detail/units.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "summary.hpp"
#include "table.hpp"

namespace reprise::command {

inline std::string format_bytes(std::uint64_t bytes) {
  if (bytes < 1000) return detail::text(bytes, " B");
  return bench::detail::format_amount(static_cast<double>(bytes)) + 'B';
}

inline std::vector<Row> parameter_rows(const Signature& signature,
                                       const std::vector<Parameter>& parameters) {
  std::vector<Row> rows;
  for (const Parameter& parameter : parameters) {
    std::string notes = parameter.scalar ? "scalar" : parameter.in_place ? "in place" : "";
    if (!parameter.copied_because.empty()) {
      notes += (notes.empty() ? "always copied: " : "; always copied: ") + parameter.copied_because;
    }
    rows.push_back({parameter.name, signature.type_of(parameter), notes});
  }
  return rows;
}

inline std::string sample_text(const detail::Function& function) {
  if (!function.sample) return "none, so verify cannot check it";
  if (!function.sample->tolerance) return "must match exactly";
  return detail::text("must match within ", *function.sample->tolerance);
}

inline constexpr const char* not_recorded = "not recorded by release 0.1, which saved this file";

inline std::vector<Row> contents_rows(const std::optional<FileContents>& contents) {
  if (!contents) return {Row{not_recorded}};
  const auto total = [](const MemoryTotal& memory) -> std::string {
    if (memory.buffers == 0) return "none";
    return format_bytes(memory.bytes) + " in " + detail::counted(memory.buffers, "buffer");
  };
  std::string sample(sample_values_name(contents->sample));
  if (contents->sample == SampleValues::given) sample += " by the author";
  return {{"declared memory", total(contents->declared)},
          {"library memory", total(contents->library)},
          {"undeclared memory", total(contents->undeclared)},
          {"sample values", sample}};
}

inline std::vector<Row> requirement_rows(const std::optional<DeviceRequirements>& needs) {
  if (!needs) return {Row{not_recorded}};
  const auto limit = [](std::uint64_t bytes) -> std::string {
    return bytes == 0 ? "default" : format_bytes(bytes);
  };
  const std::uint32_t count = needs->multiprocessors;
  return {{"multiprocessors", count == 0 ? "any" : detail::text(count)},
          {"stack limit", limit(needs->stack_bytes)},
          {"heap limit", limit(needs->heap_bytes)}};
}

inline std::string order_text(const detail::Tuning& tuning) {
  if (!tuning.kept_because.empty()) return "as captured, since " + tuning.kept_because;
  if (tuning.chains == 1) return "as captured";
  return tuning.chains == 0 ? "each node waits only for those that it needs"
                            : detail::text("on ", tuning.chains, " chains");
}

inline std::vector<Row> optimized_rows(const detail::Function& function, const Summary& summary) {
  if (!summary.tuning) return {};
  const detail::Tuning& tuning = *summary.tuning;
  const auto time = [](std::uint64_t ns) {
    return bench::detail::format_time(std::chrono::duration<std::uint64_t, std::nano>(ns));
  };
  std::vector<Row> rows{{"order", order_text(tuning)},
                        {"critical path", detail::counted(summary.critical_path, "node")},
                        {"early launch", tuning.early_launch ? "yes" : "no"},
                        {"scratch", detail::text(format_bytes(function.arena_bytes), ", from ",
                                                 format_bytes(captured_scratch(function)))}};
  if (tuning.optimized_ns == 0) return rows;
  const double gain =
      static_cast<double>(tuning.captured_ns) / static_cast<double>(tuning.optimized_ns);
  rows.push_back({"time when tuned",
                  detail::text(time(tuning.optimized_ns), ", from ", time(tuning.captured_ns), ": ",
                               bench::detail::format_fixed(gain, 2), " times as fast")});
  return rows;
}

inline std::vector<Row> statement_rows(const std::vector<Statement>& statements) {
  std::vector<Row> rows;
  for (const auto& [node, depth, max_turns, body_nodes] : statements) {
    std::string size = detail::counted(body_nodes.front(), "node");
    if (max_turns) size += ", at most " + detail::counted(*max_turns, "turn");
    if (body_nodes.size() > 1) size += ", or else " + detail::counted(body_nodes.back(), "node");
    rows.push_back({std::string(std::size_t{2} * depth, ' ') + (max_turns ? "while" : "if"),
                    detail::text("node ", node), size});
  }
  return rows;
}

inline void print_section(std::ostream& out, const std::string& title,
                          const std::vector<Row>& rows) {
  if (rows.empty()) return;
  out << '\n' << printable(title) << '\n';
  print_table(out, rows, "  ");
}

inline void print_totals(std::ostream& out, const Summary& summary) {
  std::vector<Row> rows;
  rows.reserve(summary.bytes.size());
  for (const Total& total : summary.bytes)
    rows.push_back({std::string(total.name), format_bytes(total.value)});
  print_section(out, "Sizes", rows);
  print_section(out, "Contents", contents_rows(summary.contents));
  print_section(out, "Requirements", requirement_rows(summary.requirements));
}

inline void print_functions(std::ostream& out, const detail::Package& package) {
  std::vector<Row> rows;
  rows.reserve(package.functions.size());
  for (const detail::Function& function : package.functions)
    rows.push_back({function.name, detail::text(function.signature)});
  print_section(out, "Functions", rows);
}

/// A bundle as a whole.
inline void print_overview(std::ostream& out, const detail::Package& package,
                           const Summary& summary) {
  print_table(out, {Row{"Device", package.target}});
  print_functions(out, package);
  print_totals(out, summary);
}

/// One function. `sizes` are those of the shape that `summary` counts.
inline void print_text(std::ostream& out, const detail::OpenFile& file, const Summary& summary,
                       const std::vector<std::int64_t>& sizes) {
  const detail::Package& package = *file.package;
  const detail::SavedFunction& function = file.function();
  const Signature& signature = function.signature;
  std::string shapes = detail::text(detail::shape_count(signature), ", in ",
                                    detail::counted(function.variants->size(), "variant"));
  std::string at;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    shapes += detail::text("; ", signature.dims[i]);
    at += detail::text(i == 0 ? " at " : ", ", signature.dims[i].name(), '=', sizes[i]);
  }
  std::vector<Row> rows{{"Signature", detail::text(signature)},
                        {"Device", package.target},
                        {"Shapes", shapes},
                        {"Sample", sample_text(function)}};
  if (package.bundle) rows.insert(rows.begin(), Row{"Function", function.name});
  print_table(out, rows);
  if (package.bundle) print_functions(out, package);
  print_section(out, "Inputs", parameter_rows(signature, signature.inputs));
  print_section(out, "Outputs", parameter_rows(signature, signature.outputs));
  print_totals(out, summary);

  rows.clear();
  for (const Total& total : summary.nodes) {
    if (total.value != 0) rows.push_back({std::string(total.name), detail::text(total.value)});
  }
  print_section(out, "Nodes" + at, rows);
  print_section(out, "Loops and branches" + at, statement_rows(summary.statements));
  print_section(out, "Optimized" + at, optimized_rows(function, summary));

  rows.clear();
  for (std::size_t i = 0; i < summary.kernels.size(); ++i) {
    rows.push_back({detail::text(summary.launches[i]), summary.kernels[i].name});
  }
  print_section(out, "Kernels, and their launches" + at, rows);

  rows.clear();
  for (const auto& [key, value] : function.metadata) rows.push_back({key, value});
  print_section(out, "Metadata", rows);
}

}  // namespace reprise::command
