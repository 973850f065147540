#pragma once

// The output of `inspect --json`.

#include <reprise/detail/program/package.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "json.hpp"
#include "summary.hpp"

namespace reprise::command {

inline Json parameters_json(const Signature& signature, const std::vector<Parameter>& parameters) {
  Json list = Json::array();
  for (const Parameter& parameter : parameters) {
    Json shape = Json::array();
    for (const Axis& axis : parameter.shape) {
      shape.push_back(axis.dim               ? Json(signature.dims[*axis.dim].name())
                      : axis.min == axis.max ? Json(axis.min)
                                             : Json{{"min", axis.min}, {"max", axis.max}});
    }
    list.push_back({{"name", parameter.name},
                    {"dtype", name_of(parameter.dtype)},
                    {"shape", shape},
                    {"scalar", parameter.scalar},
                    {"in_place", parameter.in_place},
                    {"copied_because", parameter.copied_because}});
  }
  return list;
}

/// `buffers` are those of a package, or a function's views of them.
template <class Buffers>
Json buffers_json(const Buffers& buffers, detail::Role role) {
  Json list = Json::array();
  for (const auto& buffer : buffers) {
    if (buffer.role != role) continue;
    list.push_back({{"name", buffer.name},
                    {"dtype", name_of(buffer.dtype)},
                    {"shape", std::vector(buffer.shape.begin(), buffer.shape.end())},
                    {"bytes", buffer.bytes()}});
  }
  return list;
}

inline Json contents_json(const std::optional<FileContents>& contents) {
  if (!contents) return nullptr;
  const auto total = [](const MemoryTotal& memory) {
    return Json{{"buffers", memory.buffers}, {"bytes", memory.bytes}};
  };
  return {{"declared", total(contents->declared)},
          {"library", total(contents->library)},
          {"undeclared", total(contents->undeclared)},
          {"sample", sample_values_name(contents->sample)}};
}

inline Json requirements_json(const std::optional<DeviceRequirements>& needs) {
  if (!needs) return nullptr;
  return {{"multiprocessors", needs->multiprocessors},
          {"stack_bytes", needs->stack_bytes},
          {"heap_bytes", needs->heap_bytes}};
}

inline Json functions_json(const detail::Package& package) {
  Json list = Json::array();
  for (const detail::Function& function : package.functions) {
    list.push_back({{"name", detail::name_in(package, function)},
                    {"signature", detail::text(function.signature)}});
  }
  return list;
}

inline Json totals_json(const std::vector<Total>& totals) {
  Json object = Json::object();
  for (const Total& total : totals) object[std::string(total.name)] = total.value;
  return object;
}

inline Json optimized_json(const detail::Function& function,
                           const std::optional<detail::Tuning>& tuning) {
  if (!tuning) return nullptr;
  const auto time = [](std::uint64_t ns) { return ns == 0 ? Json() : Json(ns); };
  return {{"kept_because", tuning->kept_because},
          {"chains", tuning->chains},
          {"early_launch", tuning->early_launch},
          {"captured_ns", time(tuning->captured_ns)},
          {"optimized_ns", time(tuning->optimized_ns)},
          {"captured_scratch_bytes", captured_scratch(function)},
          {"scratch_bytes", function.arena_bytes}};
}

/// A bundle as a whole.
inline Json overview_json(const detail::Package& package, const Summary& summary) {
  return {{"functions", functions_json(package)},
          {"architecture", package.target},
          {"weights", buffers_json(package.buffers, detail::Role::weight)},
          {"state", buffers_json(package.buffers, detail::Role::state)},
          {"contents", contents_json(summary.contents)},
          {"requirements", requirements_json(summary.requirements)},
          {"bytes", totals_json(summary.bytes)}};
}

/// One function. `sizes` are those of the shape that `summary` counts.
inline Json inspection_json(const detail::OpenFile& file, const Summary& summary,
                            const std::vector<std::int64_t>& sizes) {
  const detail::Package& package = *file.package;
  const detail::SavedFunction& function = file.function();
  const std::vector<detail::BufferView> views = detail::views_of(package, function);
  const Signature& signature = function.signature;
  Json root{{"function", detail::name_in(package, function)},
            {"functions", functions_json(package)},
            {"signature", detail::text(signature)},
            {"architecture", package.target},
            {"shapes", detail::shape_count(signature)},
            {"variants", function.variants->size()},
            {"dims", Json::array()},
            {"inputs", parameters_json(signature, signature.inputs)},
            {"outputs", parameters_json(signature, signature.outputs)},
            {"kernels", Json::array()},
            {"weights", buffers_json(views, detail::Role::weight)},
            {"state", buffers_json(views, detail::Role::state)},
            {"sample", nullptr},
            {"contents", contents_json(summary.contents)},
            {"requirements", requirements_json(summary.requirements)},
            {"metadata", function.metadata}};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Dim& dim = signature.dims[i];
    Json entry{{"name", dim.name()},
               {"min", dim.min()},
               {"opt", dim.opt()},
               {"max", dim.max()},
               {"counted_at", sizes[i]}};
    if (dim.listed().empty()) {
      entry["step"] = dim.step();
    } else {
      entry["sizes"] = dim.listed();
    }
    root["dims"].push_back(entry);
  }
  for (std::size_t i = 0; i < summary.kernels.size(); ++i) {
    const detail::Kernel& kernel = summary.kernels[i];
    root["kernels"].push_back({{"name", kernel.name},
                               {"module", kernel.module ? Json(*kernel.module) : Json()},
                               {"launches", summary.launches[i]}});
  }
  if (const auto& sample = function.sample) {
    root["sample"]["tolerance"] = sample->tolerance ? Json(*sample->tolerance) : Json();
  }
  root["bytes"] = totals_json(summary.bytes);
  root["nodes"] = totals_json(summary.nodes);
  root["control_flow"] = Json::array();
  for (const auto& [node, depth, max_turns, body_nodes] : summary.statements) {
    root["control_flow"].push_back({{"kind", max_turns ? "while" : "if"},
                                    {"node", node},
                                    {"depth", depth},
                                    {"max_turns", max_turns ? Json(*max_turns) : Json()},
                                    {"body_nodes", body_nodes}});
  }
  root["critical_path"] = summary.critical_path;
  root["optimized"] = optimized_json(function, summary.tuning);
  return root;
}

}  // namespace reprise::command
