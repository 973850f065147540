#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/process.hpp>
#include <reprise/device_properties.hpp>

#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <string>
#include <thread>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::host {

struct REPRISE_DETAIL_VISIBLE Devices {
  static constexpr const char* name = "cpu";

  static int device_count() noexcept { return count(); }
  /// Lets tests simulate several devices. They all use the host's memory.
  static void set_device_count(int devices) noexcept { count() = devices; }
  static void require_devices() {}
  static void init(int /*device*/) { Process::watch_for_fork(); }

  static int current_device() { return current(); }
  static bool is_current(int device) { return current() == device; }
  static void set_device(int device) { current() = device; }

  class OnDevice {
   public:
    explicit OnDevice(int device) : previous_(std::exchange(current(), device)) {}
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() { current() = previous_; }

   private:
    int previous_;
  };

  static DeviceProperties properties(int /*device*/) {
    return {
        .name = "CPU",
        .total_memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)),
        .multiprocessor_count = static_cast<int>(std::thread::hardware_concurrency()),
        .integrated = true};
  }

  static std::size_t free_memory(int /*device*/) {
    return static_cast<std::size_t>(sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
  }
  static int multiprocessors(int /*device*/) { return 0; }

  static std::string architecture(int /*device*/) { return "cpu"; }
  static Version driver_version() { return {}; }
  static Version runtime_version() { return {}; }

 private:
  static std::atomic<int>& count() noexcept {
    static constinit std::atomic<int> devices{1};
    return devices;
  }

  static int& current() noexcept {
    static thread_local int device = 0;
    return device;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::host
