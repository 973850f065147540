#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/format/schema.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/node_traits.hpp>

#include <array>
#include <cstdint>
#include <string>
#include <variant>

namespace reprise::command {

/// What a node does, and on how much.
struct NodeText {
  std::string name;
  std::string size{};
};

/// `show` is applied to a kernel's name.
inline NodeText describe(const detail::Node& node, const detail::Code& code,
                         std::string (*show)(const std::string&)) {
  const auto extent = [](const std::array<std::uint32_t, 3>& sizes) {
    if (sizes[2] != 1) return detail::text(sizes[0], 'x', sizes[1], 'x', sizes[2]);
    return sizes[1] != 1 ? detail::text(sizes[0], 'x', sizes[1]) : detail::text(sizes[0]);
  };
  const std::string kind(detail::traits_of(node).name);
  return detail::visit_op(
      node, [&](const detail::EmptyOp&) { return NodeText{kind}; },
      [&](const detail::KernelOp& op) {
        return NodeText{show(code.kernels[op.kernel].name),
                        detail::text("grid ", extent(op.grid), ", block ", extent(op.block))};
      },
      [&](const detail::CopyOp& op) {
        return NodeText{kind, detail::counted(op.width * op.height * op.depth, "byte")};
      },
      [&](const detail::FillOp& op) {
        return NodeText{kind, detail::counted(op.element_bytes * op.width * op.height, "byte")};
      },
      [](const detail::ControlOp& op) {
        return NodeText{std::string(detail::file_format::name_in_file(op.kind)),
                        op.kind == detail::Control::loop
                            ? "at most " + detail::counted(op.max_turns, "turn")
                            : ""};
      },
      [&](const detail::HostOp&) { return NodeText{kind}; });
}

}  // namespace reprise::command
