#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ostream>
#include <span>
#include <string>

namespace reprise::inline REPRISE_ABI {

/// The sizes of a tensor's axes, outermost first. `Shape{}` has rank 0 and one element.
class Shape {
 public:
  /// The most axes that a shape can have.
  static constexpr std::size_t max_rank = 8;
  /// The most elements that a shape can have. No device holds this many, and their size in bytes
  /// cannot overflow.
  static constexpr std::int64_t max_count = std::int64_t{1} << 56;

  Shape() = default;

  /// Throws `ArgumentError` for a negative size, or a shape past `max_rank` or `max_count`.
  explicit Shape(std::span<const std::int64_t> sizes) : rank_(sizes.size()) {
    std::int64_t bound = 1;  // skips zeros, so that no part of an empty shape overflows either
    bool valid = rank_ <= max_rank;
    for (std::size_t axis = 0; valid && axis < rank_; ++axis) {
      const std::int64_t size = sizes_[axis] = sizes[axis];
      valid = size >= 0 && !__builtin_mul_overflow(bound, size == 0 ? 1 : size, &bound) &&
              bound <= max_count;
      if (valid) count_ *= size;
    }
    if (!valid) refuse(sizes);
  }

  /// Lets `{2, n}` stand for a shape, whatever the integer types.
  template <std::integral... Sizes>
    requires(sizeof...(Sizes) >= 1 && sizeof...(Sizes) <= max_rank)
  Shape(Sizes... sizes)
      : Shape(std::array<std::int64_t, sizeof...(Sizes)>{static_cast<std::int64_t>(sizes)...}) {}

  /// The number of axes.
  [[nodiscard]] std::size_t rank() const noexcept { return rank_; }
  /// The number of elements.
  [[nodiscard]] std::int64_t count() const noexcept { return count_; }
  /// The size of an axis. Throws `ArgumentError` if there is no such axis.
  [[nodiscard]] std::int64_t operator[](std::size_t axis) const {
    if (axis >= rank_) throw ArgumentError(detail::text("shape ", *this, " has no axis ", axis));
    return sizes_[axis];
  }
  /// Returns a copy with another size on one axis. Throws `ArgumentError` if there is no such axis,
  /// or the result is not a valid shape.
  [[nodiscard]] Shape with(std::size_t axis, std::int64_t size) const {
    if ((*this)[axis] == size) return *this;
    auto sizes = sizes_;
    sizes[axis] = size;
    return Shape(std::span(sizes).first(rank_));
  }

  /// A shape is a range of its axes' sizes.
  [[nodiscard]] const std::int64_t* begin() const noexcept { return sizes_.data(); }
  [[nodiscard]] const std::int64_t* end() const noexcept { return sizes_.data() + rank_; }

  friend bool operator==(const Shape& a, const Shape& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  /// Prints "[2, 3]".
  friend std::ostream& operator<<(std::ostream& out, const Shape& shape) {
    return out << list({shape.begin(), shape.end()});
  }

 private:
  template <class = void>  // see backend_of.hpp
  static std::string list(std::span<const std::int64_t> sizes) {
    return '[' + detail::join(sizes, [](std::int64_t size) { return size; }) + ']';
  }

  [[noreturn]] static void refuse(std::span<const std::int64_t> sizes) {
    throw ArgumentError(detail::text(list(sizes), " is not a shape: it needs at most ", max_rank,
                                     " axes, no negative size, and at most 2^56 elements"));
  }

  std::array<std::int64_t, max_rank> sizes_{};
  std::size_t rank_ = 0;
  std::int64_t count_ = 1;
};

}  // namespace reprise::inline REPRISE_ABI
