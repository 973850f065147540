#pragma once

#include <reprise/detail/base/config.hpp>

#if REPRISE_WITH_NVTX
#include <reprise/detail/cuda/nvtx.hpp>
#endif

namespace reprise::detail {

/// Shows a scope to a profiler, if the program is built for that. Else it costs nothing.
#if REPRISE_WITH_NVTX
using Profiled = cuda::NvtxRange;
#else
struct [[maybe_unused]] Profiled {
  explicit Profiled(const char* /*name*/) noexcept {}
};
#endif

}  // namespace reprise::detail
