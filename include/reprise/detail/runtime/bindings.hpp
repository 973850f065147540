#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <algorithm>
#include <string>
#include <vector>

namespace reprise::detail {

/// Storage that each call uses and that no file holds: code, pinned memory, host callbacks.
template <Backend B>
struct Held {
  StorageRef<B> storage;
  Access access = Access::lookup;
  DType dtype = DType::uint8;  ///< That it was first used as.
};

/// The live things that a `Program` refers to.
template <Backend B>
struct Bindings {
  int device = 0;
  std::vector<KernelHandle> kernels{};
  std::vector<View<B>> buffers{};  ///< For `Program::buffers`.
  std::vector<Held<B>> held{};
  /// Why `save` must refuse.
  std::vector<std::string> obstacles{};

  void refuse_saving(const std::string& why) {
    if (std::ranges::count(obstacles, why) == 0) obstacles.push_back(why);
  }

  /// Keeps `owner` until the executable is gone and its calls have finished.
  void hold(std::shared_ptr<const void> owner) {
    if (!owner) return;
    auto& allocator = Context<B>::of(device).allocator();
    held.push_back({allocator.wrap({}, MemoryKind::unknown, std::move(owner))});
  }
};

}  // namespace reprise::detail
