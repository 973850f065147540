#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Pushes everything out of a device's L2 cache, by writing over more memory than that holds.
template <DeviceTag Tag>
class CacheFlusher {
 public:
  /// Twice the L2 size, since the cache does not evict strictly by age. The 4 MiB minimum is for
  /// `cpu`, which reports no cache size.
  static std::size_t bytes_for(Device<Tag> device) {
    return std::max(2 * device.properties().l2_cache_size, std::size_t{4} << 20);
  }

  /// The pattern is not zero, because a device may compress zeros.
  static constexpr std::byte pattern{0xa5};

  explicit CacheFlusher(Device<Tag> device)
      : buffer_{empty<std::uint8_t, Tag>({bytes_for(device)}, device)} {}

  void flush(const Stream<Tag>& stream) const {
    using reprise::detail::Inside;
    Inside::of(buffer_).fill(std::array{pattern}, *Inside::of(stream));
  }

  [[nodiscard]] const Tensor<std::uint8_t, Tag>& buffer() const { return buffer_; }

 private:
  Tensor<std::uint8_t, Tag> buffer_;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
