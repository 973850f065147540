#pragma once

// Memory whose contents belong to an executable, as a package describes it.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

enum class Role : std::uint8_t {
  weight,
  state,
  /// Its contents mean nothing between calls, but it cannot move into the arena.
  scratch,
};

/// On what grounds a file may hold some memory's contents.
enum class Origin : std::uint8_t {
  declared,    ///< The author declared it, or the function uses it as a tensor or a variable.
  library,     ///< A CUDA library allocated it.
  undeclared,  ///< It may hold anything of the caller's, so it is saved only on request.
  withheld,    ///< Its contents mean nothing to a call, so a file holds zeros.
};

/// A place in one of an executable's buffers. It may lie before or past the buffer's bytes.
struct BufferOffset {
  std::uint32_t buffer = 0;
  std::int64_t offset = 0;
  bool operator==(const BufferOffset&) const = default;
};

/// The 8 bytes at `offset` in a buffer are the address of buffer number `buffer` plus `addend`. A
/// file holds zeros there.
struct StoredPointer {
  std::uint64_t offset = 0;
  std::uint32_t buffer = 0;
  std::int64_t addend = 0;
  bool operator==(const StoredPointer&) const = default;
};

/// A place in a `__device__` or `__constant__` variable of `Code::modules[module]`.
struct VariablePlace {
  std::uint32_t module = 0;
  std::string name;
  std::uint64_t offset = 0;
  bool operator==(const VariablePlace&) const = default;
};

/// Buffers may overlap, as slices do, except in a bundle.
struct Buffer {
  std::string name;  ///< Empty if the author did not declare it.
  Role role = Role::weight;
  DType dtype = DType::uint8;
  Shape shape;
  /// Its address when compiled. A loaded buffer keeps the low 32 bits, because a 32-bit scalar
  /// beside stale padding can look like an address in the buffer. Relocating that word then leaves
  /// the scalar intact.
  Address address = 0;
  std::optional<VariablePlace> variable{};  ///< The module variable that it is loaded into.
  std::vector<StoredPointer> pointers{};    ///< Sorted by offset, and disjoint.

  [[nodiscard]] std::uint64_t bytes() const {
    return static_cast<std::uint64_t>(shape.count()) * size_of(dtype);
  }
  bool operator==(const Buffer&) const = default;
};

/// A part of a buffer, as one function of a bundle sees it. Views may overlap.
struct BufferView {
  std::uint32_t buffer = 0;
  std::uint64_t offset = 0;
  std::string name{};  ///< Empty if the author did not declare it.
  Role role = Role::weight;
  DType dtype = DType::uint8;
  Shape shape{};
  Origin origin = Origin::declared;
  /// The parts, in order and counted from the view's start, that mean nothing to this function.
  /// They may hold another function's data, which must stay out of a file of this one alone.
  std::vector<Range> withheld{};

  [[nodiscard]] std::uint64_t bytes() const {
    return static_cast<std::uint64_t>(shape.count()) * size_of(dtype);
  }
  bool operator==(const BufferView&) const = default;
};

/// Whether a file records the contents of this `BufferView` or `LiveBuffer` after the sample has
/// run. One that holds pointers has no outcome, since they differ in each process.
template <class AnyBuffer>
bool has_outcome(const AnyBuffer& buffer, bool holds_pointers) {
  return buffer.role == Role::state && !buffer.name.empty() && !holds_pointers;
}

}  // namespace reprise::inline REPRISE_ABI::detail
