#pragma once

#include <reprise/bench/mode.hpp>
#include <reprise/bench/state.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// What a benchmark's options have built.
struct Definition {
  std::string name;
  std::function<void(State&)> function;
  std::vector<std::vector<std::int64_t>> argument_lists;  ///< One for each case.
  std::vector<Mode> modes;
  std::optional<std::string> baseline;
  std::optional<std::int64_t> iterations;
  std::optional<std::string> bad_option;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
