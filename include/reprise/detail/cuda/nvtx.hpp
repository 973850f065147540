#pragma once

#include <reprise/detail/base/config.hpp>

#include <nvtx3/nvToolsExt.h>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// A named range on a profiler's timeline, in the domain "reprise", for as long as this lives.
class REPRISE_DETAIL_VISIBLE NvtxRange {
 public:
  explicit NvtxRange(const char* name) noexcept {
    nvtxEventAttributes_t attributes{};
    attributes.version = NVTX_VERSION;
    attributes.size = sizeof attributes;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name;
    nvtxDomainRangePushEx(domain(), &attributes);
  }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxDomainRangePop(domain()); }

 private:
  static nvtxDomainHandle_t domain() noexcept {
    static auto* const handle = nvtxDomainCreateA("reprise");
    return handle;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
