#pragma once

#include <reprise/detail/cuda/backend.hpp>
#include <reprise/detail/cuda/recording.hpp>
#include <reprise/detail/device/stream_registry.hpp>

#include <exception>

namespace reprise::inline REPRISE_ABI::detail {

inline void release_recording() noexcept {
  cuda::Recording::instance().release([] {
    try {
      for (int device = 0; device < CudaBackend::device_count(); ++device) {
        if (CudaBackend::is_started(device))
          StreamRegistry<CudaBackend>::synchronize_device(device);
      }
      return true;
    } catch (const std::exception&) {
      return false;
    }
  });
}

}  // namespace reprise::inline REPRISE_ABI::detail
