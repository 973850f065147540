#pragma once

#include <reprise/device.hpp>

#include <ostream>
#include <string>
#include <vector>

#include "table.hpp"

namespace reprise::command {

/// Prints a table of the devices, without starting any.
inline void print_devices(std::ostream& out) {
  std::vector<Row> rows{{"Device", "Runs files for", "Name", "Memory", "Multiprocessors"}};
  for (int i = 0; i < device_count(); ++i) {
    const DeviceProperties properties = get_device_properties(i);
    rows.push_back({detail::text(Device<>(i)), Device<>(i).architecture(), properties.name,
                    detail::text(properties.total_memory >> 20, " MiB"),
                    detail::text(properties.multiprocessor_count)});
  }
  rows.push_back({detail::text(Device<cpu>()), "cpu", get_device_name<cpu>()});
  print_table(out, rows);
  try {
    static_cast<void>(Device<>(0));  // throws the reason if there is none
    out << "\nThe driver supports CUDA " << driver_version() << "; reprise was built with "
        << runtime_version() << '\n';
  } catch (const Error& error) {
    out << "\nNo GPU: " << error.what() << '\n';
  }
}

}  // namespace reprise::command
