#pragma once

#include <reprise/detail/base/config.hpp>

#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

/// Facts about the machine and the program, as keys and values in the order they are reported.
using Context = std::vector<std::pair<std::string, std::string>>;

namespace detail {

inline void set_entry(Context& context, std::string key, std::string value) {
  for (auto& [known_key, known_value] : context) {
    if (known_key == key) {
      known_value = std::move(value);
      return;
    }
  }
  context.emplace_back(std::move(key), std::move(value));
}

REPRISE_DETAIL_VISIBLE inline Context& added_context() {
  static Context context;
  return context;
}

/// A function that describes the GPU. `gpu_describer()` is null unless the program includes
/// <reprise/bench/device.hpp>.
using Describer = Context (*)();
REPRISE_DETAIL_VISIBLE inline Describer& gpu_describer() {
  static Describer describer = nullptr;
  return describer;
}

}  // namespace detail

/// Adds a fact, such as the program's version, to the reports, replacing any with the same key.
/// Call it before `reprise::bench::main`.
inline void add_context(std::string key, std::string value) {
  detail::set_entry(detail::added_context(), std::move(key), std::move(value));
}

}  // namespace reprise::inline REPRISE_ABI::bench
