#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// An axis whose size is chosen at each call, from a declared set. Dimensions
/// with one name are equal in every call. Bounds out of order throw
/// `ArgumentError`.
class Dim {
 public:
  /// Allows every size from `min` to `max`. The graph for size `opt` is built at once, and the
  /// others on first use.
  Dim(std::string name, std::int64_t min, std::int64_t opt, std::int64_t max)
      : name_(std::move(name)), min_(min), opt_(opt), max_(max) {
    if (min < 0 || min > opt || opt > max || max > Shape::max_count) {
      refuse(detail::text("needs 0 <= min <= opt <= max <= 2^56, but has min ", min, ", opt ", opt,
                          " and max ", max));
    }
  }

  /// The same with no name, which makes it independent of all other dimensions.
  Dim(std::int64_t min, std::int64_t opt, std::int64_t max) : Dim("", min, opt, max) {}

  /// Allows only the listed sizes, which may be in any order. The first one listed is `opt`. Throws
  /// `ArgumentError` for an empty list.
  static Dim of(std::string name, std::vector<std::int64_t> sizes) {
    if (sizes.empty()) Dim(std::move(name), 0, 0, 0).refuse("lists no sizes");
    const std::int64_t opt = sizes.front();
    std::sort(sizes.begin(), sizes.end());
    sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
    Dim dim(std::move(name), sizes.front(), opt, sizes.back());
    dim.listed_ = std::move(sizes);
    return dim;
  }

  /// Returns a copy that allows only `min`, `min + k` and so on. Throws `ArgumentError` unless
  /// those include `opt` and `max`, or if the sizes were listed with `of`.
  [[nodiscard]] Dim step(std::int64_t k) const {
    if (!listed_.empty()) refuse("lists its sizes, so it takes no step");
    if (k < 1 || (opt_ - min_) % k != 0 || (max_ - min_) % k != 0) {
      refuse(detail::text("cannot step by ", k, ": steps from min ", min_, " must reach opt ", opt_,
                          " and max ", max_));
    }
    Dim dim = *this;
    dim.step_ = k;
    return dim;
  }

  /// Returns a copy with another name.
  [[nodiscard]] Dim named(std::string name) const {
    Dim dim = *this;
    dim.name_ = std::move(name);
    return dim;
  }

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] std::int64_t min() const noexcept { return min_; }
  [[nodiscard]] std::int64_t opt() const noexcept { return opt_; }
  [[nodiscard]] std::int64_t max() const noexcept { return max_; }
  [[nodiscard]] std::int64_t step() const noexcept { return step_; }
  /// The sizes given to `of`, ascending; empty for a range.
  [[nodiscard]] const std::vector<std::int64_t>& listed() const noexcept { return listed_; }

  /// How many sizes are allowed.
  [[nodiscard]] std::uint64_t count() const noexcept {
    return listed_.empty() ? static_cast<std::uint64_t>((max_ - min_) / step_) + 1 : listed_.size();
  }

  /// The allowed size at `position`, counting up from 0 for `min`. Throws `ArgumentError` unless
  /// `position` is below `count()`.
  [[nodiscard]] std::int64_t size_at(std::uint64_t position) const {
    if (position >= count()) refuse(detail::text("has no size at position ", position));
    return listed_.empty() ? min_ + static_cast<std::int64_t>(position) * step_ : listed_[position];
  }

  /// The position of `size`, if it is allowed.
  [[nodiscard]] std::optional<std::uint64_t> position_of(std::int64_t size) const noexcept {
    if (size < min_ || size > max_) return std::nullopt;
    if (!listed_.empty()) {
      const auto found = std::lower_bound(listed_.begin(), listed_.end(), size);
      if (*found != size) return std::nullopt;
      return found - listed_.begin();
    }
    if (step_ == 1) return size - min_;  // saves a division on the call path
    if ((size - min_) % step_ != 0) return std::nullopt;
    return (size - min_) / step_;
  }

  bool operator==(const Dim&) const = default;

  /// Prints "n in 1..8", "n in 2..8 step 2" or "n in {1, 4}".
  friend std::ostream& operator<<(std::ostream& out, const Dim& dim) {
    out << dim.name_ << " in ";
    if (!dim.listed_.empty()) {
      return out << '{' << detail::join(dim.listed_, [](std::int64_t size) { return size; }) << '}';
    }
    out << dim.min_ << ".." << dim.max_;
    return dim.step_ == 1 ? out : out << " step " << dim.step_;
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw ArgumentError((name_.empty() ? "a dimension " : "dimension '" + name_ + "' ") + problem);
  }

  std::string name_;
  std::int64_t min_;
  std::int64_t opt_;
  std::int64_t max_;
  std::int64_t step_ = 1;
  std::vector<std::int64_t> listed_;
};

}  // namespace reprise::inline REPRISE_ABI
