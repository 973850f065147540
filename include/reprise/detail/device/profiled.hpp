#pragma once

#include <reprise/detail/base/config.hpp>

#if REPRISE_WITH_NVTX
#include <reprise/detail/cuda/nvtx.hpp>
#endif

namespace reprise::inline REPRISE_ABI::detail {

/// An NVTX range around a scope if `REPRISE_WITH_NVTX` is set. Otherwise it costs nothing.
#if REPRISE_WITH_NVTX
using Profiled = cuda::NvtxRange;
#else
struct [[maybe_unused]] Profiled {
  explicit Profiled(const char* /*name*/) noexcept {}
};
#endif

}  // namespace reprise::inline REPRISE_ABI::detail
