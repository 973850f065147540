#pragma once

// PyTorch's GPU memory. Each block that it asks for is a tensor of reprise's, so `compile` knows
// the bounds and the lifetime of every temporary.

#include <reprise/any_tensor.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

namespace shim {

namespace rp = reprise;

class Blocks {
 public:
  /// It is never destroyed, since PyTorch frees memory while static objects are.
  static Blocks& all() {
    static auto* const blocks = new Blocks;
    return *blocks;
  }

  /// Throws `OutOfMemory`, which PyTorch turns into a Python exception.
  void* allocate(std::size_t bytes, int device, cudaStream_t handle) {
    if (bytes == 0) return nullptr;
    const rp::StreamGuard on(stream_for(device, handle));
    Block block = rp::empty<std::uint8_t>({bytes});
    // Through a pointer to the whole, `save` would take a block that nobody declared for the
    // function's own, although only a stale word in some kernel's parameters may lead there.
    void* const first = block.slice(0, 0).data();
    // Or a cache from `torch.empty` would bring the contents of a freed tensor into the file.
    if (!rp::is_current_stream_capturing()) {
      if (const cudaError_t status = cudaMemsetAsync(first, 0, bytes, handle);
          status != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(status));
    }
    const std::scoped_lock lock(mutex_);
    blocks_.emplace(first, std::move(block));
    return first;
  }

  void release(void* first) {
    std::unique_lock lock(mutex_);
    const auto block = blocks_.extract(first);
    lock.unlock();
  }

  /// Keeps a block from being reused until another stream has finished with it too.
  void share(void* first, cudaStream_t handle) {
    if (const auto rest = bytes_from(first))
      std::ignore = rest->slice(0, 0).as_const().data(stream_for(rest->device().index(), handle));
  }

  /// The tensor at an address. It shares the block there, if there is one.
  rp::AnyTensor<> tensor_at(void* first, rp::DType dtype, const rp::Shape& shape) {
    const std::int64_t bytes = shape.count() * static_cast<std::int64_t>(rp::size_of(dtype));
    if (bytes == 0) return rp::AnyTensor<>::empty(dtype, shape);
    const auto rest = bytes_from(first);
    return rest ? rp::AnyTensor<>(rest->slice(0, bytes)).view(dtype).reshape(shape)
                : rp::AnyTensor<>::borrow(first, dtype, shape);
  }

 private:
  using Block = rp::Tensor<std::uint8_t>;

  /// The rest of the block that holds an address.
  std::optional<Block> bytes_from(void* address) {
    const std::scoped_lock lock(mutex_);
    const auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) return std::nullopt;
    const auto& [first, block] = *std::prev(after);
    const std::int64_t offset = static_cast<std::byte*>(address) - static_cast<std::byte*>(first);
    if (offset >= block.size()) return std::nullopt;
    return block.slice(offset, block.size());
  }

  rp::Stream<> stream_for(int device, cudaStream_t handle) {
    if (const auto current = rp::current_stream(device); current.native_handle() == handle)
      return current;
    const std::scoped_lock lock(mutex_);
    const auto known = streams_.find({device, handle});
    if (known != streams_.end()) return known->second;
    const rp::DeviceGuard on(rp::Device<>{device});  // each device has a stream 0
    return streams_.emplace(std::pair(device, handle), rp::Stream<>::borrow(handle)).first->second;
  }

  std::mutex mutex_;
  std::map<void*, Block> blocks_;
  std::map<std::pair<int, cudaStream_t>, rp::Stream<>> streams_;  // PyTorch never destroys one
};

}  // namespace shim
