#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/graph.hpp>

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
  if (const auto* op = std::get_if<detail::KernelOp>(&node.op)) {
    const auto extent = [](const std::array<std::uint32_t, 3>& sizes) {
      if (sizes[2] != 1) return detail::text(sizes[0], 'x', sizes[1], 'x', sizes[2]);
      return sizes[1] != 1 ? detail::text(sizes[0], 'x', sizes[1]) : detail::text(sizes[0]);
    };
    return {show(code.kernels[op->kernel].name),
            detail::text("grid ", extent(op->grid), ", block ", extent(op->block))};
  }
  if (const auto* op = std::get_if<detail::CopyOp>(&node.op))
    return {"copy", detail::counted(op->width * op->height * op->depth, "byte")};
  if (const auto* op = std::get_if<detail::FillOp>(&node.op))
    return {"fill", detail::counted(op->element_bytes * op->width * op->height, "byte")};
  return {"empty"};
}

}  // namespace reprise::command
