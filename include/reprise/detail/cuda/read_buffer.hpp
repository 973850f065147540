#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/devices.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <mutex>
#include <new>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Pinned memory for one read to the host, on loan from a pool. A copy straight to pageable memory
/// holds a lock in the driver until it has finished, and that lock is unfair: a thread that keeps
/// reading lets almost no launch through.
class REPRISE_DETAIL_VISIBLE ReadBuffer {
 public:
  static constexpr std::size_t max_bytes = std::size_t{4} << 20;

  explicit ReadBuffer(std::size_t bytes) {
    const std::size_t size = std::bit_ceil(std::max(bytes, min_bytes));
    {
      const std::scoped_lock lock(pool().mutex);
      block_ = pool().idle.extract(size);
    }
    if (!block_.empty()) return;
    auto* const memory = static_cast<std::byte*>(::operator new(size, std::align_val_t{min_bytes}));
    block_ = Blocks{{size, memory}}.extract(size);
    {
      const std::scoped_lock lock(pool().mutex);
      pool().all.add({address_of(memory), size});
    }
    // If this fails, copies are right all the same.
    const RelaxedCaptureMode relaxed;
    ignore(cudaHostRegister(memory, size, cudaHostRegisterPortable));
  }

  ReadBuffer(const ReadBuffer&) = delete;
  ReadBuffer& operator=(const ReadBuffer&) = delete;

  ~ReadBuffer() {
    const std::scoped_lock lock(pool().mutex);
    pool().idle.insert(std::move(block_));
  }

  [[nodiscard]] std::byte* data() const noexcept { return block_.mapped(); }

  /// Whether an address is in the pool. No kernel is given one there, but padding may hold one.
  static bool is_in_pool(Address address) {
    const std::scoped_lock lock(pool().mutex);
    return pool().all.contains(address);
  }

 private:
  static constexpr std::size_t min_bytes = std::size_t{64} << 10;

  using Blocks = std::multimap<std::size_t, std::byte*>;

  struct Pool {
    std::mutex mutex;
    Blocks idle;
    RangeSet all;
  };

  static Pool& pool() {
    static auto* const shared = new Pool;  // never destroyed: unpinning waits for the device
    return *shared;
  }

  Blocks::node_type block_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
