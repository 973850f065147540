#pragma once

// Which instructions may have set a register.

#include <reprise/detail/cubin/control_flow.hpp>
#include <reprise/detail/cubin/sass.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::sass {

/// A predicate's number, plus 8 if it is negated.
using Guard = std::uint8_t;
inline constexpr Guard always = 7;

/// An instruction, which matters only in the threads for which a guard holds.
struct Site {
  std::size_t index = 0;
  Guard guard = always;
};

/// Walks back from the uses of registers to the instructions that set them. It compares guards, so
/// `@P0 LDG R2, [R4]` needs no older R4 than that of `@P0 MOV R4`. It never takes a path twice, so
/// a later question gets only what no earlier one has found.
class DefinitionSearch {
 public:
  explicit DefinitionSearch(const ControlFlow& flow) : flow_(flow) {}

  /// The instructions whose result `use` may find in `wanted`.
  std::vector<Site> find(Site use, Register wanted) {
    // An instruction on uniform registers may have either kind of predicate for its guard.
    const auto own_guard = [&](std::size_t index) {
      return wanted.uniform ? always : static_cast<Guard>(flow_.code()[index].bits(12, 4));
    };
    if (own_guard(use.index) != always) use.guard = own_guard(use.index);

    std::vector<std::uint32_t>& seen = seen_[{wanted.uniform, wanted.number}];
    seen.resize(flow_.code().size());
    std::vector<Site> found;
    for (go_back_from({use, false}); !open_.empty();) {
      Step step = open_.back();
      open_.pop_back();
      auto& [index, guard] = step.site;
      if (flow_.code()[index].operation() == call_rel && !step.into_call &&
          !flow_.may_preserve(index, wanted))
        continue;
      const Operands& operands = flow_.operands(index);
      if ((operands.predicates >> (guard & always) & 1) != 0) guard = always;
      const std::uint32_t bit = 1U << (guard + (step.in_callee ? 16 : 0));
      if ((std::exchange(seen[index], seen[index] | bit) & bit) != 0) continue;

      const Guard own = own_guard(index);
      if (operands.result.contain(wanted) && own != (guard ^ negated)) {
        found.push_back(step.site);
        if (!flow_.code()[index].is_guarded() || (own == guard && own != always)) continue;
        if (guard == always && own != always) guard = own ^ negated;
      }
      go_back_from(step);
    }
    return found;
  }

 private:
  static constexpr Guard negated = 8;

  struct Step {
    Site site;
    bool in_callee;  ///< It came in by a return, and the path round the call covers the caller.
    bool into_call = false;  ///< It came to a call from the callee, and not round it.
  };

  void go_back_from(Step from) {
    const auto add = [&](const auto& indices, bool in_callee, bool into_call = false) {
      for (const std::size_t index : indices)
        open_.push_back({{index, from.site.guard}, in_callee, into_call});
    };
    add(flow_.previous(from.site.index), from.in_callee);
    add(flow_.returns_to(from.site.index), true);
    if (!from.in_callee) add(flow_.calls_of(from.site.index), false, true);
  }

  const ControlFlow& flow_;
  std::vector<Step> open_;
  // By register, and then by instruction: a bit for each kind of step that has been there.
  std::map<std::pair<bool, unsigned>, std::vector<std::uint32_t>> seen_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::sass
