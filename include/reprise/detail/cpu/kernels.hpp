#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <typeinfo>
#include <variant>

namespace reprise::detail::host {

/// Calls a functor for each index. Its parameters are the count, then the functor's bytes.
struct IndexKernel {
  void (*run)(std::span<const std::byte> params);
  std::size_t param_bytes;
  const std::type_info* functor;
};

template <class Functor>
void run_indices(std::span<const std::byte> params) {
  // A closure has no default constructor to read into.
  const auto functor =
      std::bit_cast<Functor>(read_at<std::array<std::byte, sizeof(Functor)>>(params, 8));
  const auto count = read_at<std::int64_t>(params, 0);
  for (std::int64_t i = 0; i < count; ++i) functor(i);
}

template <class Functor>
inline constexpr IndexKernel kernel_for{&run_indices<Functor>, 8 + sizeof(Functor),
                                        &typeid(Functor)};

/// Does a node's work on the calling thread. `kernel` matters for a kernel node only.
template <class = void>
void run(const Node& node, KernelHandle kernel) {
  if (std::holds_alternative<KernelOp>(node.op)) {
    static_cast<const IndexKernel*>(kernel)->run(node.params);
  } else if (const auto* copy = std::get_if<CopyOp>(&node.op)) {
    for (std::uint64_t z = 0; z < copy->depth; ++z) {
      for (std::uint64_t y = 0; y < copy->height; ++y) {
        const Address target = (z * copy->target_rows + y) * copy->target_pitch;
        const Address source = (z * copy->source_rows + y) * copy->source_pitch;
        std::memmove(pointer_to(read_at(node.params, 0) + target),
                     pointer_to(read_at(node.params, 8) + source), copy->width);
      }
    }
  } else if (const auto* fill = std::get_if<FillOp>(&node.op)) {
    for (std::uint64_t y = 0; y < fill->height; ++y) {
      std::byte* row = pointer_to(read_at(node.params, 0) + y * fill->pitch);
      if (fill->element_bytes == 1) {
        std::memset(row, std::to_integer<int>(node.params[8]), fill->width);
        continue;
      }
      for (std::uint64_t x = 0; x < fill->width; ++x) {
        std::memcpy(row + x * fill->element_bytes, &node.params[8], fill->element_bytes);
      }
    }
  } else if (std::holds_alternative<HostOp>(node.op)) {
    read_at<void (*)(void*)>(node.params, 0)(read_at<void*>(node.params, 8));
  }
}

}  // namespace reprise::detail::host
