#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cuda/driver.hpp>
#include <reprise/detail/cuda/jit.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// Works on the difference between two ranges without copying them to the host. Each function
/// returns false if the driver cannot compile its kernel.
class REPRISE_DETAIL_VISIBLE Comparer {
 public:
  static bool flag_difference(void* flag, const void* a, const void* b, std::size_t bytes,
                              cudaStream_t stream) {
    return run(false, flag, a, b, bytes, stream);
  }

  static bool undo_difference(void* target, const void* before, const void* after,
                              std::size_t bytes, cudaStream_t stream) {
    return run(true, target, before, after, bytes, stream);
  }

 private:
  static bool run(bool undo, void* target, const void* a, const void* b, std::size_t bytes,
                  cudaStream_t stream) {
    CUfunction function = jit_kernel("reprise_difference", [] { return std::string(ptx); });
    if (function == nullptr) return false;
    constexpr unsigned block = 256;
    const auto grid = static_cast<unsigned>(std::min<std::size_t>(bytes / 4 / block + 1, 4096));
    unsigned undoes = undo ? 1 : 0;
    std::array<void*, 5> arguments{&target, &a, &b, &bytes, &undoes};
    REPRISE_DETAIL_DRIVER_CALL(cuLaunchKernel, function, grid, 1, 1, block, 1, 1, 0, stream,
                               arguments.data(), nullptr);
    return true;
  }

  // Each thread takes a word of 4 bytes, and reads those singly, so that any alignment will do.
  static constexpr const char* ptx = R"(
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry reprise_difference(.param .u64 target_param, .param .u64 a_param,
                                       .param .u64 b_param, .param .u64 bytes_param,
                                       .param .u32 undo_param) {
      .reg .pred %p, %undo;
      .reg .u32 %x, %y, %z;
      .reg .u64 %target, %a, %b, %bytes, %word, %end, %i, %stride, %at;
      ld.param.u64 %target, [target_param];
      ld.param.u64 %a, [a_param];
      ld.param.u64 %b, [b_param];
      ld.param.u64 %bytes, [bytes_param];
      ld.param.u32 %x, [undo_param];
      setp.ne.u32 %undo, %x, 0;
      mov.u32 %x, %ctaid.x;
      mov.u32 %y, %ntid.x;
      mov.u32 %z, %tid.x;
      mad.lo.u32 %z, %x, %y, %z;
      mul.wide.u32 %word, %z, 4;
      mov.u32 %x, %nctaid.x;
      mul.lo.u32 %x, %x, %y;
      mul.wide.u32 %stride, %x, 4;
    next_word:
      setp.ge.u64 %p, %word, %bytes;
      @%p ret;
      add.u64 %end, %word, 4;
      min.u64 %end, %end, %bytes;
      mov.u64 %i, %word;
    compare_byte:
      add.u64 %at, %a, %i;
      ld.u8 %x, [%at];
      add.u64 %at, %b, %i;
      ld.u8 %y, [%at];
      setp.ne.u32 %p, %x, %y;
      @%p bra differs;
      add.u64 %i, %i, 1;
      setp.lt.u64 %p, %i, %end;
      @%p bra compare_byte;
      bra advance;
    differs:
      @!%undo st.u32 [%target], 1;
      @!%undo ret;
      mov.u64 %i, %word;
    copy_byte:
      add.u64 %at, %a, %i;
      ld.u8 %x, [%at];
      add.u64 %at, %target, %i;
      st.u8 [%at], %x;
      add.u64 %i, %i, 1;
      setp.lt.u64 %p, %i, %end;
      @%p bra copy_byte;
    advance:
      add.u64 %word, %word, %stride;
      bra next_word;
    })";
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
