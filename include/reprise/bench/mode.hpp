#pragma once

#include <reprise/detail/base/config.hpp>

#include <cstdint>
#include <string_view>

namespace reprise::inline REPRISE_ABI::bench {

/// How the loop's work reaches the stream that `time_on` names.
enum class Mode : std::uint8_t {
  batch,  ///< Iterations run back to back, so caches are warm.
  cold,   ///< Each iteration runs alone, after the device's L2 cache has been overwritten.
  graph,  ///< The iterations are captured, and their replay is timed.
};

/// The word that ends a case's name, as in "copy/1024/cold".
constexpr std::string_view name_of(Mode mode) {
  return mode == Mode::batch ? "batch" : mode == Mode::cold ? "cold" : "graph";
}

}  // namespace reprise::inline REPRISE_ABI::bench
