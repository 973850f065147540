#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/mapped_memory.hpp>
#include <reprise/detail/cuda/read_buffer.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct REPRISE_DETAIL_VISIBLE Memory : MappedMemory {
  static void* allocate(int device, std::size_t bytes) {
    const Devices::OnDevice on(device);
    const RelaxedCaptureMode relaxed;
    void* pointer = nullptr;
    return had_room(cudaMalloc(&pointer, bytes), "cudaMalloc") ? pointer : nullptr;
  }

  static void deallocate(int /*device*/, void* pointer) noexcept {
    const RelaxedCaptureMode relaxed;
    ignore(cudaFree(pointer));
  }

  static std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) {
    const RelaxedCaptureMode relaxed;
    void* pointer = nullptr;
    if (!had_room(cudaHostAlloc(&pointer, bytes, cudaHostAllocPortable), "cudaHostAlloc")) {
      return nullptr;
    }
    return {static_cast<std::byte*>(pointer), [](std::byte* pinned) {
              const RelaxedCaptureMode still_relaxed;
              ignore(cudaFreeHost(pinned));
            }};
  }

  static Location locate(Address address) {
    // Most words that are looked up are sizes or floats. Skip the driver for values that no
    // allocation's address can have.
    if (address < (Address{1} << 20) || address >= (Address{1} << 56)) return {};
    if (ReadBuffer::is_in_pool(address)) return {};
    unsigned type = 0;
    unsigned managed = 0;
    CUdeviceptr base = 0;
    std::size_t bytes = 0;
    std::uint64_t id = 0;
    std::array wanted{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_BUFFER_ID};
    std::array<void*, 3> values{&type, &managed, &id};
    const Driver& cu = driver();
    if (cu.cuPointerGetAttributes(3, wanted.data(), values.data(), address) != CUDA_SUCCESS ||
        type == 0 || cu.cuMemGetAddressRange(&base, &bytes, address) != CUDA_SUCCESS) {
      return {type == CU_MEMORYTYPE_HOST ? MemoryKind::pinned : MemoryKind::unknown};
    }
    if (managed != 0) return {MemoryKind::managed, {base, bytes}, id};
    return {
        type == CU_MEMORYTYPE_HOST ? MemoryKind::pinned : MemoryKind::device, {base, bytes}, id};
  }

  /// Extends an allocation by the pieces that are mapped next to it in the same reservation.
  /// Kernels see those as one array, as in PyTorch's expandable segments.
  static Range with_neighbours(Range allocation) {
    Range reserved{};
    std::array wanted{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    std::array<void*, 2> values{&reserved.base, &reserved.bytes};
    REPRISE_DETAIL_DRIVER_CALL(cuPointerGetAttributes, 2, wanted.data(), values.data(),
                               allocation.base);
    const auto piece_at = [&](Address at) {
      return reserved.contains(at) ? locate(at).range.bytes : 0;
    };
    while (const std::uint64_t bytes = piece_at(allocation.base - 1))
      allocation = {allocation.base - bytes, allocation.bytes + bytes};
    while (const std::uint64_t bytes = piece_at(allocation.end())) allocation.bytes += bytes;
    return allocation;
  }

  static int device_of(const void* pointer) {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
    if (attributes.type == cudaMemoryTypeUnregistered) {
      throw ArgumentError(
          text("cannot borrow ", pointer, ": it is not GPU memory; copy host data with from_host"));
    }
    return attributes.type == cudaMemoryTypeDevice ? attributes.device : Devices::current_device();
  }

  static void copy(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  }

  static void copy_between(void* target, int to, const void* source, int from, std::size_t bytes,
                           cudaStream_t stream) {
    check(cudaMemcpyPeerAsync(target, to, source, from, bytes, stream), "cudaMemcpyPeerAsync");
  }

  /// `cudaMemcpyAsync` returns before it has read any memory that the GPU can reach, and so this
  /// waits. On a coherent system, such as Grace, that is all memory.
  static void upload(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
    copy(target, source, bytes, stream);
    if (locate(address_of(source)).kind != MemoryKind::unknown ||
        device_attribute(Devices::current_device(), CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) !=
            0) {
      check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    }
  }

  static void download(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
    std::optional<ReadBuffer> pinned;
    if (bytes <= ReadBuffer::max_bytes) pinned.emplace(bytes);
    copy(pinned ? pinned->data() : target, source, bytes, stream);
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    if (pinned) std::memcpy(target, pinned->data(), bytes);
  }

  static void fill(void* target, std::uint32_t value, const FillOp& op, cudaStream_t stream) {
    const Driver& cu = driver();
    const auto set = [&](auto one_row, auto rows, auto element) {
      check(op.height == 1
                ? one_row(address_of(target), element, op.width, stream)
                : rows(address_of(target), op.pitch, element, op.width, op.height, stream),
            "cuMemsetAsync");
    };
    if (op.element_bytes == 1) {
      set(cu.cuMemsetD8Async, cu.cuMemsetD2D8Async, static_cast<std::uint8_t>(value));
    } else if (op.element_bytes == 2) {
      set(cu.cuMemsetD16Async, cu.cuMemsetD2D16Async, static_cast<std::uint16_t>(value));
    } else {
      set(cu.cuMemsetD32Async, cu.cuMemsetD2D32Async, value);
    }
  }

 private:
  static bool had_room(cudaError_t status, const char* what) {
    if (status != cudaErrorMemoryAllocation) check(status, what);
    ignore(status);
    return status == cudaSuccess;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
