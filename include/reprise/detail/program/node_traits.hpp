#pragma once

// What follows from a node's kind alone.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/program/graph.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail {

/// What a node does to the memory that one of its parameters points to.
enum class Effect : std::uint8_t {
  read,
  write,
  unknown,  ///< It may read, write or do neither, as a kernel may.
};

struct NodeTraits {
  std::string_view name;          ///< Its name in files, and in the command's reports.
  std::string_view noun;          ///< Its name in error messages.
  bool calls_host = false;        ///< No file can hold such a node.
  std::size_t address_bytes = 0;  ///< Only this many bytes of its parameters can hold addresses.
  Effect first_effect = Effect::unknown;  ///< On what the first word points to.
  Effect other_effect = Effect::unknown;  ///< On what each later word points to.
  std::uint64_t reach = 0;  ///< The bytes that it works on at each pointer; 0 if that is not known.

  [[nodiscard]] Effect effect_at(std::uint32_t offset) const {
    return offset == 0 ? first_effect : other_effect;
  }
};

inline NodeTraits traits_of(const Node& node) {
  return visit_op(
      node, [](const EmptyOp&) { return NodeTraits{"empty", "an empty node"}; },
      [&](const KernelOp&) {
        return NodeTraits{"kernel", "the kernel", false, node.params.size()};
      },
      [](const CopyOp& op) {
        const std::uint64_t reach = op.height * op.depth == 1 ? op.width : 0;
        return NodeTraits{"copy", "a copy", false, 16, Effect::write, Effect::read, reach};
      },
      [](const FillOp&) { return NodeTraits{"fill", "a memset", false, 8, Effect::write}; },
      [](const ControlOp& op) {
        return NodeTraits{"control",        "a loop or a branch", false,
                          op.param_bytes(), Effect::read,         Effect::write};
      },
      [](const HostOp&) { return NodeTraits{"host", "a host callback", true}; });
}

/// Where a fill's value is in its parameters.
inline constexpr std::uint32_t fill_value_offset = 8;

/// An aligned 8 bytes of a node's parameters.
struct Word {
  std::uint32_t node = 0;
  std::uint32_t offset = 0;
  auto operator<=>(const Word&) const = default;
};

/// Calls `visit(word, value, effect)` on each word that could hold a device address, in order.
template <class Visit>
void for_each_word(const Graph& graph, Visit visit) {
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const NodeTraits traits = traits_of(node);
    for (std::uint32_t at = 0; at + 8 <= traits.address_bytes; at += 8) {
      visit(Word{n, at}, read_at(node.params, at), traits.effect_at(at));
    }
  }
}

/// The number of the first node that calls the host, if any does.
inline std::optional<std::uint32_t> first_host_node(const Graph& graph) {
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    if (traits_of(graph.nodes[n]).calls_host) return n;
  }
  return std::nullopt;
}

}  // namespace reprise::inline REPRISE_ABI::detail
