#pragma once

// Memory at addresses of reprise's own choosing, through CUDA's virtual memory management.

#include <reprise/detail/base/mapping.hpp>
#include <reprise/detail/base/reservation.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/driver.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct REPRISE_DETAIL_VISIBLE MappedMemory {
  /// Throws `IncompatibleDevice` if the device cannot map memory.
  static std::size_t page_bytes(int device) {
    if (device_attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0) {
      throw IncompatibleDevice(
          text("gpu:", device,
               " has no virtual memory management, which reprise needs to place weights and "
               "state; on a vGPU, have unified memory enabled for the virtual machine, or pass the "
               "whole GPU through"));
    }
    const CUmemAllocationProp properties = properties_on(device);
    std::size_t granularity = 0;
    REPRISE_DETAIL_DRIVER_CALL(cuMemGetAllocationGranularity, &granularity, &properties,
                               CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    return granularity;
  }

  /// Left to itself, CUDA would put the memory near 1.6e10, where everyday integers read as its
  /// addresses. So by default it goes among the system's own mappings. It must not go far from
  /// them: CUDA puts later allocations beside it, and a file keeps only the distances within one
  /// region.
  static std::shared_ptr<std::byte> allocate_like(int device, std::span<const Range> ranges,
                                                  Address near = 0) {
    const Devices::OnDevice on(device);
    const RelaxedCaptureMode relaxed;
    const MappingLayout layout(ranges, page_bytes(device));
    const CUmemAllocationProp properties = properties_on(device);
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

    auto mapping = std::make_shared<Mapping>(layout, near);
    const Address place = mapping->reserved.place();
    if (place == 0) return nullptr;
    for (const Range& piece : layout.pieces) {
      CUmemGenericAllocationHandle pages = 0;
      const CUresult made = driver().cuMemCreate(&pages, piece.bytes, &properties, 0);
      if (made == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
      check(made, "cuMemCreate");
      const CUresult mapped = driver().cuMemMap(place + piece.base, piece.bytes, 0, pages, 0);
      driver().cuMemRelease(pages);  // the mapping keeps them
      check(mapped, "cuMemMap");
      mapping->mapped.push_back({place + piece.base, piece.bytes});
      REPRISE_DETAIL_DRIVER_CALL(cuMemSetAccess, place + piece.base, piece.bytes, &access, 1);
    }
    return {mapping, pointer_to(place + layout.lead)};
  }

 private:
  struct Addresses {
    static constexpr std::uint64_t step = std::uint64_t{32} << 20;

    static Address reserve(Range wanted) {
      CUdeviceptr base = 0;
      const CUresult status = driver().cuMemAddressReserve(&base, wanted.bytes, 0, wanted.base, 0);
      return status == CUDA_SUCCESS ? base : 0;
    }

    static void release(Range range) noexcept {
      const RelaxedCaptureMode relaxed;
      driver().cuMemAddressFree(range.base, range.bytes);
    }
  };

  /// Undoes as much of `allocate_like` as was done.
  struct Mapping {
    Mapping(const MappingLayout& layout, Address near) : reserved(layout, near) {}
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    ~Mapping() {
      const RelaxedCaptureMode relaxed;
      for (const Range& piece : mapped) driver().cuMemUnmap(piece.base, piece.bytes);
    }

    Reservation<Addresses> reserved;
    std::vector<Range> mapped;
  };

  static CUmemAllocationProp properties_on(int device) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
    return properties;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
