#pragma once

#include <reprise/detail/base/config.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// A fixed number of elements, stored inline if there are at most `Inline`. They are
/// default-initialised, so a number is indeterminate until it is assigned.
template <class T, std::size_t Inline>
class SmallVector {
 public:
  // NOLINTNEXTLINE(*-member-init): clearing `local_` would cost every call
  explicit SmallVector(std::size_t size) : size_(size) {
    if (size > Inline) [[unlikely]]
      spilled_.reset(new T[size]);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.size_) {
    std::copy(other.begin(), other.end(), begin());
  }
  SmallVector(SmallVector&& other) noexcept : SmallVector(0) { swap(other); }
  SmallVector& operator=(SmallVector other) noexcept {
    swap(other);
    return *this;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T* data() noexcept { return spilled_ ? spilled_.get() : local_.data(); }
  [[nodiscard]] const T* data() const noexcept { return spilled_ ? spilled_.get() : local_.data(); }
  T& operator[](std::size_t i) noexcept { return data()[i]; }
  const T& operator[](std::size_t i) const noexcept { return data()[i]; }
  T* begin() noexcept { return data(); }
  T* end() noexcept { return data() + size_; }
  [[nodiscard]] const T* begin() const noexcept { return data(); }
  [[nodiscard]] const T* end() const noexcept { return data() + size_; }

 private:
  void swap(SmallVector& other) noexcept {
    std::swap(size_, other.size_);
    std::swap(spilled_, other.spilled_);
    std::swap(local_, other.local_);
  }

  std::size_t size_;
  std::unique_ptr<T[]> spilled_;  // NOLINT(*-avoid-c-arrays)
  std::array<T, Inline> local_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
