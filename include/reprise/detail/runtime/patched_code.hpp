#pragma once

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/program/function.hpp>
#include <reprise/detail/program/tuning.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Loads the patched kernels that plans need to launch early, each only once.
template <Backend B>
class PatchedCode {
 public:
  /// Loads a file's code. Each kernel that has a trigger is patched as it loads, so needs no copy.
  LoadedCode load(const Code& code, std::span<const std::optional<Trigger>> triggers) {
    if constexpr (Tunable<typename B::Graphs, typename B::Stream>) {
      std::vector done(triggers.begin(), triggers.end());
      LoadedCode loaded = B::Graphs::load_patched(code, done);
      for (std::size_t i = 0; i < triggers.size(); ++i) {
        if (const std::optional<Trigger> trigger = triggers[i])
          kernels_[{loaded.kernels[i], *trigger}] = done[i] ? loaded.kernels[i] : nullptr;
      }
      return loaded;
    } else {
      return B::Graphs::load_code(code);
    }
  }

  /// `kernels` are what the graph's numbers mean.
  void add(const Graph& graph, const Tuning& tuning, std::span<const KernelHandle> kernels) {
    if constexpr (Tunable<typename B::Graphs, typename B::Stream>) {
      for (const Trigger trigger : all_triggers) {
        const std::vector<KernelHandle> originals = missing(graph, tuning, kernels, trigger);
        if (originals.empty()) continue;
        const LoadedCode code = B::Graphs::load_copies(originals, trigger);
        for (std::size_t i = 0; i < originals.size(); ++i)
          kernels_[{originals[i], trigger}] = code.kernels[i];
        owners_.push_back(code.owner);
      }
    }
  }

  void add(const Function& function, std::span<const KernelHandle> kernels) {
    for (std::size_t i = 0; i < function.tunings.size(); ++i)
      add((*function.variants)[i].first.graph, function.tunings[i], kernels);
  }

  void give_to(Bindings<B>& bindings) const {
    if (bindings.patched == kernels_) return;
    bindings.patched = kernels_;
    if (!owners_.empty())
      bindings.hold(std::make_shared<const std::vector<std::shared_ptr<void>>>(owners_));
  }

 private:
  [[nodiscard]] std::vector<KernelHandle> missing(const Graph& graph, const Tuning& tuning,
                                                  std::span<const KernelHandle> kernels,
                                                  Trigger trigger) const {
    std::vector<KernelHandle> found;
    if (!tuning.early_launch) return found;
    for (const std::uint32_t kernel : kernels_in(graph)) {
      if (tuning.trigger_of(kernel) == trigger && !kernels_.contains({kernels[kernel], trigger}))
        intern(found, kernels[kernel]);
    }
    return found;
  }

  PatchedKernels kernels_;
  std::vector<std::shared_ptr<void>> owners_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
