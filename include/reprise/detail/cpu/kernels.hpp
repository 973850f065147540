#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <typeinfo>

namespace reprise::inline REPRISE_ABI::detail::host {

/// Calls a functor for each index. Its parameters are the count, then the functor's bytes.
struct IndexKernel {
  void (*run)(std::span<const std::byte> params);
  std::size_t param_bytes;
  const std::type_info* functor;
};

template <class Functor>
void run_indices(std::span<const std::byte> params) {
  // A lambda has no default constructor, so `read_at` cannot read one directly.
  const auto functor =
      std::bit_cast<Functor>(read_at<std::array<std::byte, sizeof(Functor)>>(params, 8));
  const auto count = read_at<std::int64_t>(params, 0);
  for (std::int64_t i = 0; i < count; ++i) functor(i);
}

template <class Functor>
inline constexpr IndexKernel kernel_for{&run_indices<Functor>, 8 + sizeof(Functor),
                                        &typeid(Functor)};

inline void run_copy(const CopyOp& copy, Address target, Address source) {
  for (std::uint64_t z = 0; z < copy.depth; ++z) {
    for (std::uint64_t y = 0; y < copy.height; ++y) {
      std::memmove(pointer_to(target + (z * copy.target_rows + y) * copy.target_pitch),
                   pointer_to(source + (z * copy.source_rows + y) * copy.source_pitch), copy.width);
    }
  }
}

inline void run_fill(const FillOp& fill, Address target, const std::byte* element) {
  for (std::uint64_t y = 0; y < fill.height; ++y) {
    std::byte* row = pointer_to(target + y * fill.pitch);
    if (fill.element_bytes == 1) {
      std::memset(row, std::to_integer<int>(*element), fill.width);
      continue;
    }
    for (std::uint64_t x = 0; x < fill.width; ++x) {
      std::memcpy(row + x * fill.element_bytes, element, fill.element_bytes);
    }
  }
}

/// Does a node's work on the calling thread. `kernel` matters for a kernel node only.
template <class = void>
void run(const Node& node, KernelHandle kernel) {
  const Bytes& params = node.params;
  visit_op(
      node, [](const EmptyOp&) {},
      [&](const KernelOp&) { static_cast<const IndexKernel*>(kernel)->run(params); },
      [&](const CopyOp& copy) { run_copy(copy, read_at(params, 0), read_at(params, 8)); },
      [&](const FillOp& fill) { run_fill(fill, read_at(params, 0), &params[8]); },
      [](const ControlOp&) {},  // a graph's instance takes the decisions
      [&](const HostOp&) { read_at<void (*)(void*)>(params, 0)(read_at<void*>(params, 8)); });
}

}  // namespace reprise::inline REPRISE_ABI::detail::host
