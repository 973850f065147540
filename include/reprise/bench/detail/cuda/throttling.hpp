#pragma once

#include <reprise/bench/detail/cuda/nvml.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cuda/check.hpp>

#include <cuda_runtime_api.h>

#include <array>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Why a GPU's clocks are held down now; empty if they are not, or if nothing can tell.
REPRISE_DETAIL_VISIBLE inline std::string throttling(int device) {
  static const Nvml nvml;
  std::array<char, 32> bus_id{};
  const cudaError_t status =
      cudaDeviceGetPCIBusId(bus_id.data(), static_cast<int>(bus_id.size()), device);
  ignore(status);
  return status == cudaSuccess ? nvml.throttling(bus_id.data()) : std::string();
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
