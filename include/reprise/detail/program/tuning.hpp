#pragma once

// What `optimize` did to a graph, beyond its nodes and edges.

#include <reprise/detail/base/trigger.hpp>
#include <reprise/detail/program/graph.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// No result depends on this, so whoever runs the graph may ignore it.
struct Tuning {
  std::uint32_t chains = 1;         ///< 1 stands for the captured order, and 0 for the widest.
  bool early_launch = false;        ///< Each kernel that can is launched before the last has ended.
  std::vector<Trigger> triggers{};  ///< By kernel. Those past its end have `at_end`.

  std::uint64_t captured_ns = 0;  ///< The time of one call as it was captured; 0 if not timed.
  std::uint64_t optimized_ns = 0;
  std::uint64_t captured_arena_bytes = 0;
  std::string kept_because{};  ///< Why the graph is as it was captured, if it is.

  [[nodiscard]] Trigger trigger_of(std::uint32_t kernel) const {
    return kernel < triggers.size() ? triggers[kernel] : Trigger::at_end;
  }
  void set_trigger(std::uint32_t kernel, Trigger trigger) {
    if (kernel >= triggers.size()) triggers.resize(kernel + std::size_t{1});
    triggers[kernel] = trigger;
  }
  bool operator==(const Tuning&) const = default;
};

inline bool same_launch(const std::optional<Tuning>& a, const std::optional<Tuning>& b) {
  if (!a || !b) return !a && !b;
  return a->early_launch == b->early_launch && a->triggers == b->triggers;
}

/// The patched form of each kernel, for each trigger. Null stands for one that cannot be patched.
using PatchedKernels = std::map<std::pair<KernelHandle, Trigger>, KernelHandle>;

}  // namespace reprise::inline REPRISE_ABI::detail
