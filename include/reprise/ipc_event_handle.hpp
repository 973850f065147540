#pragma once

#include <reprise/detail/base/config.hpp>

#include <array>
#include <cstddef>

namespace reprise::inline REPRISE_ABI {

/// Identifies an interprocess event. It is plain bytes, so send it to another process in any way.
struct IpcEventHandle {
  std::array<std::byte, 72> bytes{};
};

}  // namespace reprise::inline REPRISE_ABI
