#pragma once

#include <reprise/detail/base/light_mutex.hpp>

#include <cstdint>

namespace reprise::detail {

/// Decides who may change some memory that executables share.
///
/// A call holds the mutex from when it orders its stream until it has launched. `compile` and
/// `adopt` need the memory for far longer, and run the user's code meanwhile. So they register a
/// claim instead, and other writers throw while it stands.
struct WriteLock {
  LightMutex mutex;
  // The mutex guards these two.
  std::uint32_t claims = 0;
  bool exclusive = false;  ///< There is one claim, and its owner writes to the memory.
};

}  // namespace reprise::detail
