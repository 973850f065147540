#pragma once

// The kernel that reads a marker's flag, and tells a conditional node whether to run its body.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/detail/cuda/jit.hpp>
#include <reprise/detail/program/graph.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::cuda {

class Decision {
 public:
  static constexpr const char* kernel_name = "reprise_decide";

  /// With no `condition`, the kernel does nothing. It then only stands for its marker in a capture.
  Decision(const Node& marker, std::uint32_t max_turns, CUgraphConditionalHandle condition)
      : arguments_{0, 0, condition, max_turns,
                   static_cast<std::uint32_t>(control_op(marker)->kind)} {
    launch_.func = kernel();
    launch_.gridDimX = launch_.gridDimY = launch_.gridDimZ = 1;
    launch_.blockDimX = launch_.blockDimY = launch_.blockDimZ = 1;
    launch_.kernelParams = pointers_.data();
    set_addresses(marker);
  }
  Decision(const Decision&) = delete;
  Decision& operator=(const Decision&) = delete;

  void set_addresses(const Node& marker) {
    if (marker.params.size() >= 8) arguments_.flag = read_at(marker.params, 0);
    if (marker.params.size() >= 16) arguments_.counter = read_at(marker.params, 8);
  }

  [[nodiscard]] const CUDA_KERNEL_NODE_PARAMS* get() const noexcept { return &launch_; }
  [[nodiscard]] CUgraphConditionalHandle condition() const noexcept { return arguments_.condition; }

  /// The marker that a launch with these parameters stands for.
  static Node marker_in(const Bytes& params) {
    const auto arguments = read_at<Arguments>(params, 0);
    Node marker{ControlOp{static_cast<Control>(arguments.kind), arguments.max_turns}, params};
    marker.params.resize(control_op(marker)->param_bytes());
    return marker;
  }

  /// Whether the kernel waits for the one before it, and so may be launched early.
  static bool waits() {
    return device_attribute(Devices::current_device(),
                            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
  }

 private:
  struct Arguments {
    Address flag;
    Address counter;
    CUgraphConditionalHandle condition;
    std::uint32_t max_turns;
    std::uint32_t kind;
  };

  static CUfunction kernel() {
    if (CUfunction function = jit_kernel(kernel_name, ptx)) return function;
    throw IncompatibleDevice(
        "a loop or a branch needs the driver's PTX compiler; unset CUDA_DISABLE_PTX_JIT and "
        "CUDA_DISABLE_JIT, or install libnvidia-ptxjitcompiler");
  }

  static std::string ptx() {
    static_assert(static_cast<int>(Control::repeat) == 1);
    return text(".version 8.0\n.target ", waits() ? "sm_90" : "sm_50", R"(
      .address_size 64
      .extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);
      .visible .entry reprise_decide(.param .u64 flag, .param .u64 counter, .param .u64 condition,
                                     .param .u32 max_turns, .param .u32 kind) {
        .reg .pred %run, %loop, %p;
        .reg .u32 %value, %turns, %most;
        .reg .u64 %flag, %counter, %condition;
        ld.param.u64 %flag, [flag];
        ld.param.u64 %counter, [counter];
        ld.param.u64 %condition, [condition];
        ld.param.u32 %most, [max_turns];
        ld.param.u32 %value, [kind];
        setp.eq.u64 %p, %condition, 0;
        @%p ret;
        setp.ne.u64 %loop, %counter, 0;
        setp.eq.u32 %p, %value, 1;
        mov.u32 %turns, 0;
        )",
                waits() ? "griddepcontrol.wait;" : "", R"(
        ld.volatile.u8 %value, [%flag];
        @%p ld.volatile.u32 %turns, [%counter];
        setp.ne.u32 %run, %value, 0;
        @%loop setp.lt.and.u32 %run, %turns, %most, %run;
        add.u32 %turns, %turns, 1;
        @%loop st.u32 [%counter], %turns;
        selp.u32 %value, 1, 0, %run;
        {
          .param .b64 first;
          .param .b32 second;
          st.param.b64 [first], %condition;
          st.param.b32 [second], %value;
          call.uni cudaGraphSetConditional, (first, second);
        }
        ret;
      })");
  }

  Arguments arguments_;
  std::array<void*, 5> pointers_{&arguments_.flag, &arguments_.counter, &arguments_.condition,
                                 &arguments_.max_turns, &arguments_.kind};
  CUDA_KERNEL_NODE_PARAMS launch_{};
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
