#pragma once

// Chooses among the targets of a file.

#include <reprise/detail/program/targets.hpp>
#include <reprise/device.hpp>
#include <reprise/saved_file.hpp>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "commands.hpp"

namespace reprise::command {

/// "sm_90:132", or only the architecture if any size will do.
inline std::string name_of(const detail::Target& target) {
  if (target.multiprocessors == 0) return target.architecture;
  return detail::text(target.architecture, ':', target.multiprocessors);
}

inline detail::Target target_of(const SavedFile& file) {
  return detail::target_of(*detail::Inside::of(file).package);
}

inline std::string target_names(const std::vector<SavedFile>& targets) {
  return detail::join(targets, [](const SavedFile& each) { return name_of(target_of(each)); });
}

/// Those that `--target` names, or all.
inline std::vector<SavedFile> wanted_targets(const SavedFile& file, const Options& options) {
  std::vector<SavedFile> targets = file.targets();
  std::erase_if(targets, [&](const SavedFile& each) {
    return options.target && options.target != each.architecture() &&
           options.target != name_of(target_of(each));
  });
  if (!targets.empty()) return targets;
  throw ArgumentError(detail::text("there is no --target '", options.target.value_or(""),
                                   "'; the file has [", target_names(file.targets()), ']'));
}

/// The one to run: the best for the GPU, or else that for the `cpu`.
inline SavedFile target_to_run(const SavedFile& file, const Options& options) {
  const std::vector<SavedFile> targets = wanted_targets(file, options);
  if (targets.size() == 1) return targets.front();
  const auto on_cpu = std::ranges::find(targets, "cpu", &SavedFile::architecture);
  if (on_cpu != targets.end() && !is_available()) return *on_cpu;
  std::vector<detail::Target> devices(targets.size());
  std::ranges::transform(targets, devices.begin(),
                         [](const SavedFile& each) { return target_of(each); });
  const int device = Device<>(options.device).index();
  try {
    return targets[detail::best_target_for<detail::GpuBackend>(
        devices, {device, true, options.fewer_multiprocessors})];
  } catch (const IncompatibleDevice&) {
    if (on_cpu == targets.end()) throw;
    return *on_cpu;
  }
}

}  // namespace reprise::command
