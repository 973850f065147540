#pragma once

// The kernels that stand for small copies and fills. A program that g++ built has no kernels, so
// the driver compiles these, and files hold the cubin like any other.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/cuda/driver.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::cuda {

// A thread moves its 16 bytes at once if they are whole and aligned, and otherwise one by one.
inline constexpr const char* transfer_ptx = R"(
  .version 6.0
  .target sm_50
  .address_size 64
  .visible .entry reprise_copy(.param .u64 target, .param .u64 source, .param .u64 bytes) {
    .reg .pred %p;
    .reg .u32 %x, %y, %z, %w;
    .reg .u64 %to, %from, %at, %left, %bits;
    mov.u32 %x, %ctaid.x;
    mov.u32 %y, %ntid.x;
    mov.u32 %z, %tid.x;
    mad.lo.u32 %x, %x, %y, %z;
    mul.wide.u32 %at, %x, 16;
    ld.param.u64 %to, [target];
    ld.param.u64 %from, [source];
    ld.param.u64 %left, [bytes];
    add.u64 %to, %to, %at;
    add.u64 %from, %from, %at;
    sub.s64 %left, %left, %at;
    min.s64 %left, %left, 16;
    or.b64 %bits, %to, %from;
    and.b64 %bits, %bits, 15;
    setp.eq.u64 %p, %bits, 0;
    setp.eq.and.s64 %p, %left, 16, %p;
    @!%p bra next_byte;
    ld.global.v4.u32 {%x, %y, %z, %w}, [%from];
    st.global.v4.u32 [%to], {%x, %y, %z, %w};
    ret;
  next_byte:
    setp.le.s64 %p, %left, 0;
    @%p ret;
    ld.global.u8 %x, [%from];
    st.global.u8 [%to], %x;
    add.u64 %to, %to, 1;
    add.u64 %from, %from, 1;
    sub.s64 %left, %left, 1;
    bra next_byte;
  }
  .visible .entry reprise_fill(.param .u64 target, .param .u64 value, .param .u64 bytes) {
    .reg .pred %p;
    .reg .u32 %x, %y, %z;
    .reg .u64 %to, %at, %left, %bits;
    mov.u32 %x, %ctaid.x;
    mov.u32 %y, %ntid.x;
    mov.u32 %z, %tid.x;
    mad.lo.u32 %x, %x, %y, %z;
    mul.wide.u32 %at, %x, 16;
    ld.param.u64 %to, [target];
    ld.param.u32 %x, [value];
    ld.param.u64 %left, [bytes];
    add.u64 %to, %to, %at;
    sub.s64 %left, %left, %at;
    min.s64 %left, %left, 16;
    and.b64 %bits, %to, 15;
    setp.eq.u64 %p, %bits, 0;
    setp.eq.and.s64 %p, %left, 16, %p;
    @!%p bra next_byte;
    st.global.v4.u32 [%to], {%x, %x, %x, %x};
    ret;
  next_byte:
    setp.le.s64 %p, %left, 0;
    @%p ret;
    st.global.u8 [%to], %x;
    prmt.b32 %x, %x, %x, 0x0321;
    add.u64 %to, %to, 1;
    sub.s64 %left, %left, 1;
    bra next_byte;
  })";

/// The cubin of some PTX, for the current device. Nothing if the driver cannot compile it, as under
/// `CUDA_DISABLE_PTX_JIT`.
inline std::optional<Bytes> compile_ptx(std::string ptx) {
  const Driver& cu = driver();
  CUlinkState state = nullptr;
  if (cu.cuLinkCreate(0, nullptr, nullptr, &state) != CUDA_SUCCESS) return std::nullopt;
  const std::unique_ptr<CUlinkState_st, decltype(cu.cuLinkDestroy)> owner(state, cu.cuLinkDestroy);
  void* cubin = nullptr;
  std::size_t bytes = 0;
  if (cu.cuLinkAddData(state, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "reprise", 0, nullptr,
                       nullptr) != CUDA_SUCCESS ||
      cu.cuLinkComplete(state, &cubin, &bytes) != CUDA_SUCCESS)
    return std::nullopt;
  const auto* first = static_cast<const std::byte*>(cubin);
  return Bytes(first, first + bytes);
}

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
