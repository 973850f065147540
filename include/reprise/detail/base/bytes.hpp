#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

using Bytes = std::vector<std::byte>;

/// A pointer as an integer, as it appears in a kernel's parameters.
using Address = std::uint64_t;

/// Device memory starts at a multiple of this. Libraries pick kernels by alignments up to it.
inline constexpr std::size_t device_alignment = 256;

inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline std::byte* pointer_to(Address address) noexcept {
  return reinterpret_cast<std::byte*>(address);
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) noexcept {
  return (value + unit - 1) / unit * unit;
}

/// The half-open range of addresses [`base`, `end()`).
struct Range {
  Address base = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] Address end() const noexcept { return base + bytes; }
  [[nodiscard]] bool contains(Address address) const noexcept { return address - base < bytes; }
  [[nodiscard]] bool overlaps(const Range& other) const noexcept {
    return bytes != 0 && other.bytes != 0 && base < other.end() && other.base < end();
  }
  bool operator==(const Range&) const = default;
};

/// `std::bit_cast`, for device code too.
template <class To, class From>
REPRISE_HOST_DEVICE To bits_as(const From& from) noexcept {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T = std::uint64_t>
T read_at(std::span<const std::byte> bytes, std::size_t offset) noexcept {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <class T>
void write_at(std::span<std::byte> bytes, std::size_t offset, const T& value) noexcept {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

/// Zeroes the padding in a value that is about to be copied as bytes, and perhaps saved. Clang has
/// no way to do that.
template <class T>
void clear_padding([[maybe_unused]] T& value) noexcept {
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_trivially_copyable_v<T>) __builtin_clear_padding(&value);
#endif
}

template <class T>
std::span<const std::byte> bytes_of(const T& value) noexcept {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace reprise::inline REPRISE_ABI::detail
