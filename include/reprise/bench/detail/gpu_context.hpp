#pragma once

#include <reprise/bench/context.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/device.hpp>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// The current GPU and CUDA's versions, or nothing if there is no GPU.
inline Context describe_gpu() {
  using reprise::detail::text;
  if (!is_available()) {
    return {};
  }
  const DeviceProperties facts = get_device_properties();
  return {{"gpu", facts.name},
          {"gpu_capability", text(facts.capability)},
          {"gpu_multiprocessors", text(facts.multiprocessor_count)},
          {"gpu_memory", text(facts.total_memory >> 20, " MiB")},
          {"gpu_l2_cache", text(facts.l2_cache_size >> 10, " KiB")},
          {"cuda_driver", text(driver_version())},
          {"cuda_runtime", text(runtime_version())}};
}

/// A program that includes this reports its GPU. Others never start the driver.
inline const bool reports_gpu = (gpu_describer() = &describe_gpu) != nullptr;

}  // namespace reprise::inline REPRISE_ABI::bench::detail
