#pragma once

// The pass that turns small copies and fills into kernels, since only kernels can launch early.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Two kernels, by their numbers. Each takes the words of the node that it stands for, and then a
/// count of bytes. A fill's value is repeated to 32 bits. Each thread does 16 bytes.
struct TransferKernels {
  std::uint32_t copy = 0;
  std::uint32_t fill = 0;
};

/// The bytes of a copy or a fill of one row, if a kernel would do as well.
inline std::optional<std::uint64_t> small_transfer_bytes(const Node& node) {
  constexpr std::uint64_t most = std::uint64_t{1} << 20;
  const std::uint64_t bytes = visit_op(
      node, [](const EmptyOp&) { return std::uint64_t{0}; },
      [](const KernelOp&) { return std::uint64_t{0}; },
      [](const CopyOp& op) { return op.height * op.depth == 1 ? op.width : 0; },
      [](const FillOp& op) { return op.height == 1 ? op.width * op.element_bytes : 0; },
      [](const ControlOp&) { return std::uint64_t{0}; },
      [](const HostOp&) { return std::uint64_t{0}; });
  return bytes != 0 && bytes <= most ? std::optional(bytes) : std::nullopt;
}

/// The nodes that may become kernels. `is_plain(allocation)` says that it is ordinary memory of the
/// device's, which a scalar argument is not.
template <class IsPlain>
std::vector<std::uint32_t> small_transfers(const Schedule& schedule, IsPlain is_plain) {
  std::vector<std::uint32_t> found;
  for (std::uint32_t n = 0; n < schedule.graph.nodes.size(); ++n) {
    const Node& node = schedule.graph.nodes[n];
    const auto node_of = [](const Use& use) { return use.word.node; };
    const std::span<const Use> uses = std::ranges::equal_range(schedule.uses, n, {}, node_of);
    if (small_transfer_bytes(node) && 8 * uses.size() == traits_of(node).address_bytes &&
        std::ranges::all_of(
            uses, [&](const Use& use) { return is_plain(schedule.allocations[use.allocation]); }))
      found.push_back(n);
  }
  return found;
}

/// `nodes` are from `small_transfers`.
inline Schedule with_transfer_kernels(Schedule schedule, std::span<const std::uint32_t> nodes,
                                      TransferKernels kernels) {
  constexpr std::uint32_t block = 256;
  constexpr std::uint32_t block_bytes = 16 * block;
  for (const std::uint32_t number : nodes) {
    Node& node = schedule.graph.nodes[number];
    const std::uint64_t bytes = small_transfer_bytes(node).value_or(0);
    const auto grid = static_cast<std::uint32_t>(round_up(bytes, block_bytes) / block_bytes);
    const auto repeat_value = [&](const FillOp& op) {
      for (std::uint32_t at = fill_value_offset + op.element_bytes; at < fill_value_offset + 4;
           ++at)
        node.params[at] = node.params[at - op.element_bytes];
      return kernels.fill;
    };
    const std::uint32_t kernel = visit_op(
        node, [](const EmptyOp&) { return 0U; }, [](const KernelOp& op) { return op.kernel; },
        [&](const CopyOp&) { return kernels.copy; }, repeat_value,
        [](const ControlOp&) { return 0U; }, [](const HostOp&) { return 0U; });
    node.op = KernelOp{kernel, {grid, 1, 1}, {block, 1, 1}};
    node.params.resize(24);
    write_at(node.params, 16, bytes);
  }
  return schedule;
}

}  // namespace reprise::inline REPRISE_ABI::detail
