#pragma once

#include <reprise/bench/context.hpp>

#include <array>
#include <ctime>
#include <fstream>
#include <istream>
#include <string>
#include <thread>

namespace reprise::inline REPRISE_ABI::bench {
namespace detail {

/// The present moment in UTC, as ISO 8601.
inline std::string current_date() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  ::gmtime_r(&now, &utc);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &utc)};
}

/// The first processor's name in the text of /proc/cpuinfo. Many Arm machines give none.
inline std::string cpu_model(std::istream& cpuinfo) {
  for (std::string line; std::getline(cpuinfo, line);) {
    const auto separator = line.find(": ");
    if (line.starts_with("model name") && separator != std::string::npos) {
      return line.substr(separator + 2);
    }
  }
  return "unknown";
}

}  // namespace detail

/// The context of a report: the date and the hardware, then what `add_context` was given.
inline Context collect_context() {
  std::ifstream cpuinfo{"/proc/cpuinfo"};
  Context context{{"date", detail::current_date()},
                  {"cpu", detail::cpu_model(cpuinfo)},
                  {"cpu_threads", std::to_string(std::thread::hardware_concurrency())}};

  std::ifstream scaling{"/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"};
  if (std::string governor; scaling >> governor) {
    context.emplace_back("cpu_governor", governor);
  }
  if (const detail::Describer describe_gpu = detail::gpu_describer()) {
    const Context facts = describe_gpu();
    context.insert(context.end(), facts.begin(), facts.end());
  }
  for (const auto& [key, value] : detail::added_context()) {
    detail::set_entry(context, key, value);
  }
  return context;
}

}  // namespace reprise::inline REPRISE_ABI::bench
