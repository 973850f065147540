#pragma once

#include <reprise/detail/base/config.hpp>

#include <chrono>

namespace reprise::inline REPRISE_ABI::bench {

/// The unit of every time that the harness takes or gives.
using Seconds = std::chrono::duration<double>;

}  // namespace reprise::inline REPRISE_ABI::bench
