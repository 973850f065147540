#pragma once

#include <reprise/detail/passes/recipe.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/detail/runtime/patched_code.hpp>

#include <algorithm>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// The code that recipes need beside the function's own. It is loaded once for a whole `compile`.
template <Backend B>
class RecipeCode {
 public:
  /// A recipe's plan, after giving `bindings` the kernels that it needs.
  Plan plan(PlanMaker& maker, const Recipe& recipe, Bindings<B>& bindings) {
    TransferKernels numbers;
    if (recipe.transfer_kernels && maker.has_transfers()) {
      if (std::ranges::count(bindings.kernels, transfers_.kernels[0]) == 0)
        bindings.hold(transfers_.owner);
      numbers = {intern(bindings.kernels, transfers_.kernels[0]),
                 intern(bindings.kernels, transfers_.kernels[1])};
    }
    Plan plan = maker.make(recipe, numbers);
    patched_.add(plan.graph, plan.tuning.value_or(Tuning{}), bindings.kernels);
    patched_.give_to(bindings);
    return plan;
  }

  /// Whether a recipe may ask for transfer kernels.
  bool load_transfer_kernels() {
    if (!std::exchange(tried_, true)) transfers_ = B::Graphs::load_transfer_kernels();
    return !transfers_.kernels.empty();
  }

 private:
  LoadedCode transfers_;
  bool tried_ = false;
  PatchedCode<B> patched_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
