#pragma once

// The driver's descriptions of nodes, from plain data.

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/program/graph.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// A kernel node's `CUDA_KERNEL_NODE_PARAMS`. It points into `params`, which must outlive it, and
/// into itself, so it cannot be copied.
class KernelLaunch {
 public:
  KernelLaunch(CUfunction function, const KernelOp& op, const Bytes& params)
      : bytes_(params.size()) {
    launch_.func = function;
    launch_.gridDimX = op.grid[0];
    launch_.gridDimY = op.grid[1];
    launch_.gridDimZ = op.grid[2];
    launch_.blockDimX = op.block[0];
    launch_.blockDimY = op.block[1];
    launch_.blockDimZ = op.block[2];
    launch_.sharedMemBytes = op.shared_bytes;
    if (params.empty()) return;
    auto* flat = const_cast<std::byte*>(params.data());  // NOLINT(*-const-cast): only read
    if (has_attribute(op, "cooperative")) {              // these refuse `extra`
      for (const Range& parameter : parameter_layout(function)) {
        if (parameter.end() > bytes_) throw FormatError("a kernel node has too few parameters");
        separate_.push_back(flat + parameter.base);
      }
      launch_.kernelParams = separate_.data();
    } else {
      extra_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, flat, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_,
                CU_LAUNCH_PARAM_END};
      launch_.extra = extra_.data();
    }
  }
  KernelLaunch(const KernelLaunch&) = delete;
  KernelLaunch& operator=(const KernelLaunch&) = delete;

  [[nodiscard]] const CUDA_KERNEL_NODE_PARAMS* get() const noexcept { return &launch_; }

 private:
  CUDA_KERNEL_NODE_PARAMS launch_{};
  std::size_t bytes_;
  std::array<void*, 5> extra_{};
  std::vector<void*> separate_;
};

inline CUDA_MEMCPY3D native(const CopyOp& op, const Bytes& params) {
  CUDA_MEMCPY3D copy{};  // NOLINT(bugprone-invalid-enum-default-initialization): set next
  copy.dstMemoryType = copy.srcMemoryType = CU_MEMORYTYPE_UNIFIED;
  copy.dstDevice = read_at(params, 0);
  copy.dstPitch = op.target_pitch;
  copy.dstHeight = op.target_rows;
  copy.srcDevice = read_at(params, 8);
  copy.srcPitch = op.source_pitch;
  copy.srcHeight = op.source_rows;
  copy.WidthInBytes = op.width;
  copy.Height = op.height;
  copy.Depth = op.depth;
  return copy;
}

inline CUDA_MEMSET_NODE_PARAMS native(const FillOp& op, const Bytes& params) {
  const std::uint64_t mask = (std::uint64_t{1} << (8 * op.element_bytes)) - 1;
  return {read_at(params, 0), op.pitch, static_cast<unsigned>(read_at(params, 8) & mask),
          op.element_bytes,   op.width, op.height};
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
