#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/program/tuning.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Storage, and how some work uses it.
template <Backend B>
struct StorageUse {
  StorageRef<B> storage;
  Touch touch{storage->range()};
};

/// A part of a buffer, as a file had it.
struct LoadedPart {
  Range offsets;
  std::optional<std::uint32_t> crc32c;  ///< None for zeros.
};

/// One of an executable's buffers, on the device.
template <Backend B>
struct LiveBuffer {
  std::string name;  ///< Empty if the author did not declare it.
  Role role = Role::weight;
  View<B> view;
  Address address = address_of(view.data);  ///< See `Buffer::address`.
  std::string variable{};                   ///< The module variable that it is known to lie in.
  std::vector<std::uint64_t> pointers{};    ///< The offsets, ascending, known to hold pointers.
  Origin origin = Origin::declared;
  std::vector<Range> withheld{};  ///< The parts, in order, for which a file holds zeros.
  /// Set if it counts as undeclared only because its file does not record origins.
  /// As a plain vector, it would crash g++ 12.
  std::shared_ptr<const std::vector<LoadedPart>> as_loaded{};
  std::string reached_by{};  ///< What first led to it, for messages.
  /// It is a whole allocation that nobody described, so other code may be using parts of it.
  bool shared = false;

  [[nodiscard]] Range range() const noexcept { return view.range(); }

  /// How messages name it.
  [[nodiscard]] std::string label() const {
    const char* kind = role == Role::weight ? "weight" : role == Role::state ? "state" : "scratch";
    if (!name.empty()) return text("the ", kind, " '", name, "'");
    if (!variable.empty()) return "the module variable " + variable;
    return text("an undeclared ", kind, " of ", counted(view.bytes(), "byte"));
  }
};

/// The kernels and the memory, in this process, that a `Function` refers to by index.
template <Backend B>
struct Bindings {
  int device = 0;
  std::vector<KernelHandle> kernels{};
  std::vector<LiveBuffer<B>> buffers{};
  /// What each call uses beside the buffers: code, pinned memory, host callbacks, and the module
  /// variables that a file of release 0.1 left out.
  std::vector<StorageUse<B>> held{};
  std::vector<std::string> unsavable_because{};
  /// Memory that it shares with other functions of a bundle, and that one of them writes. Each call
  /// locks these storages, even to read, so that no write comes between its ordering and launch.
  std::vector<StorageUse<B>> guards{};
  PatchedKernels patched{};  ///< For plans that launch early. With none, they launch as usual.

  bool origins_known = true;  ///< False if it came from a file that does not record them.

  void refuse_saving(const std::string& why) {
    constexpr std::size_t enough = 16;  // for one message
    if (unsavable_because.size() < enough && std::ranges::count(unsavable_because, why) == 0)
      unsavable_because.push_back(why);
  }

  /// Has calls take turns, as they must if kernels write to memory that no buffer describes.
  void take_turns(Range written = {}) {
    auto& allocator = Context<B>::of(device).allocator();
    held.push_back({allocator.wrap(written, MemoryKind::device, nullptr),
                    Touch{written, DType::uint8, Access::state_write}});
  }

  /// Keeps `owner` until the executable is gone and its calls have finished.
  void hold(std::shared_ptr<const void> owner) {
    if (!owner) return;
    auto& allocator = Context<B>::of(device).allocator();
    held.push_back({allocator.wrap({}, MemoryKind::unknown, std::move(owner))});
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
