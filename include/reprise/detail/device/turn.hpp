#pragma once

#include <reprise/detail/base/light_mutex.hpp>

#include <cstdint>

namespace reprise::detail {

/// Decides who may change some memory that executables share.
///
/// A call holds the mutex from ordering until launch. `compile` and `adopt` need the memory for far
/// longer, and run the user's code meanwhile, so they leave a claim that others see and fail on.
struct Turn {
  LightMutex mutex;
  bool exclusive = false;    ///< The only claim is by one who writes.
  std::uint32_t claims = 0;  ///< Both are guarded by the mutex.
};

}  // namespace reprise::detail
