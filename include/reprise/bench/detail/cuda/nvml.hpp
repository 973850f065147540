#pragma once

// NVML comes with the driver, and containers often lack it. So it is opened at run time, and its
// header is not needed either.

#include <reprise/detail/base/config.hpp>

#include <dlfcn.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Asks why a GPU's clocks are held down. It has no answer where the library is missing or fails.
class Nvml {
 public:
  /// The library stays open, and started, for the rest of the process.
  explicit Nvml(const char* file = "libnvidia-ml.so.1") {
    void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return;
    int (*init)() = nullptr;
    ready_ = find(library, "nvmlInit_v2", init) &&
             find(library, "nvmlDeviceGetHandleByPciBusId_v2", get_device_) &&
             (find(library, "nvmlDeviceGetCurrentClocksEventReasons", get_reasons_) ||
              find(library, "nvmlDeviceGetCurrentClocksThrottleReasons", get_reasons_)) &&
             init() == success;
  }

  /// Empty if the GPU is not throttled. NVML numbers GPUs in its own way, so this takes a bus id.
  [[nodiscard]] std::string throttling(const char* pci_bus_id) const {
    void* device = nullptr;
    unsigned long long reasons = 0;
    const bool known = ready_ && get_device_(pci_bus_id, &device) == success &&
                       get_reasons_(device, &reasons) == success;
    return known ? describe(reasons) : std::string();
  }

  /// Names the bits of a mask that mean throttling. Idling and clocks set on purpose do not.
  static std::string describe(unsigned long long reasons) {
    constexpr std::array<std::pair<unsigned, std::string_view>, 4> causes{
        {{0x04, "power cap"}, {0x08, "hardware slowdown"}, {0x60, "heat"}, {0x80, "power brake"}}};
    std::string names;
    for (const auto& [bits, name] : causes) {
      if ((reasons & bits) != 0) names.append(names.empty() ? "" : ", ").append(name);
    }
    return names;
  }

 private:
  static constexpr int success = 0;

  template <class Function>
  static bool find(void* library, const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  }

  int (*get_device_)(const char*, void**) = nullptr;
  int (*get_reasons_)(void*, unsigned long long*) = nullptr;
  bool ready_ = false;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
