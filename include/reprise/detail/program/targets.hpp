#pragma once

// Which of a file's targets suits a device.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/package.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

/// The devices that a package was made for.
struct Target {
  std::string architecture;
  std::uint32_t multiprocessors = 0;  ///< 0 if any number will do.

  /// "sm_90 with 132 multiprocessors"
  [[nodiscard]] std::string label() const {
    if (multiprocessors == 0) return architecture;
    return text(architecture, " with ", counted(multiprocessors, "multiprocessor"));
  }
  bool operator==(const Target&) const = default;
};

/// Picks one of a file's targets, by its position.
using ChooseTarget = std::function<std::size_t(std::span<const Target>)>;

inline Target target_of(const Package& package) {
  return {package.target, package.context ? package.context->multiprocessors : 0};
}

/// The position of the largest target that is no larger than the device, among those of its
/// architecture. Failing that, `allow_fewer` takes the smallest. Throws `IncompatibleDevice`.
inline std::size_t best_target(std::span<const Target> targets, const std::string& device_name,
                               const Target& device, bool allow_fewer) {
  std::optional<std::size_t> fitting;
  std::optional<std::size_t> smallest;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].architecture != device.architecture) continue;
    const std::uint32_t size = targets[i].multiprocessors;
    if (size <= device.multiprocessors && (!fitting || size > targets[*fitting].multiprocessors))
      fitting = i;
    if (!smallest || size < targets[*smallest].multiprocessors) smallest = i;
  }
  if (fitting) return *fitting;
  if (smallest && allow_fewer) return *smallest;
  if (smallest) {
    throw IncompatibleDevice(
        text("the file was saved on a GPU with ", targets[*smallest].multiprocessors,
             " multiprocessors, but ", device_name, " has ", device.multiprocessors,
             ", so a kernel whose blocks wait for each other could hang; compile and save it again "
             "here, or set LoadOptions::fewer_multiprocessors if none does"));
  }
  const bool one = targets.size() == 1;
  const std::string all = one ? targets[0].architecture
                              : join(targets, [](const Target& each) { return each.label(); });
  throw IncompatibleDevice(text("the file was saved for ", all, ", but ", device_name, " is ",
                                device.architecture, "; load it on ", one ? all : "one of those",
                                ", or compile and save it again here"));
}

}  // namespace reprise::inline REPRISE_ABI::detail
