#pragma once

// A graph of device work as plain data: what a back end reads out of a capture,
// and builds an instance from.

#include <reprise/detail/base/bytes.hpp>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A launch or function setting that differs from its default. The back end
/// knows the names.
struct Attribute {
  std::string name;
  std::vector<std::int64_t> values;
  bool operator==(const Attribute&) const = default;
};

/// Does nothing, and joins its edges. It has no parameters.
struct EmptyOp {
  bool operator==(const EmptyOp&) const = default;
};

/// Runs a kernel. The parameters are the kernel's arguments, packed into one buffer.
struct KernelOp {
  std::uint32_t kernel = 0;  ///< An index into the kernel table that goes with the graph.
  std::array<std::uint32_t, 3> grid{1, 1, 1};
  std::array<std::uint32_t, 3> block{1, 1, 1};
  std::uint32_t shared_bytes = 0;
  std::vector<Attribute> attributes{};
  bool operator==(const KernelOp&) const = default;
};

inline bool has_attribute(const KernelOp& op, std::string_view name) {
  return std::any_of(op.attributes.begin(), op.attributes.end(),
                     [&](const Attribute& attribute) { return attribute.name == name; });
}

/// Copies `depth` planes of `height` rows. The parameters are two words:
/// target, then source.
struct CopyOp {
  std::uint64_t width = 0;  ///< Bytes in a row.
  std::uint64_t height = 1;
  std::uint64_t depth = 1;
  std::uint64_t target_pitch = 0;  ///< Bytes from row to row; 0 for a single row.
  std::uint64_t source_pitch = 0;
  std::uint64_t target_rows = 0;  ///< Rows from plane to plane; 0 for a single plane.
  std::uint64_t source_rows = 0;
  bool operator==(const CopyOp&) const = default;
};

/// Fills `height` rows. The parameters are two words: the target, then the
/// value in the low bytes.
struct FillOp {
  std::uint32_t element_bytes = 1;  ///< 1, 2 or 4.
  std::uint64_t width = 0;          ///< Elements in a row.
  std::uint64_t height = 1;
  std::uint64_t pitch = 0;  ///< Bytes from row to row; 0 for a single row.
  bool operator==(const FillOp&) const = default;
};

enum class Control : std::uint8_t {
  loop,       ///< Opens the body of a `while_loop`.
  repeat,     ///< Closes it.
  branch,     ///< Opens the first body of an `if_else`.
  otherwise,  ///< Closes that, and opens the second.
  join,       ///< Closes the last of them.
  // Only a rehearsal has these.
  skipped,  ///< The body that has just opened was not called.
  again,    ///< The body that was just called is called once more.
};

/// A marker. The nodes whose numbers lie between two markers are a body. Those that decide have the
/// address of a one-byte flag as a parameter, and a loop's two then have that of a 4-byte counter.
struct ControlOp {
  Control kind = Control::loop;
  std::uint32_t max_turns = 0;  ///< 0 but for `loop`.

  [[nodiscard]] std::size_t param_bytes() const {
    if (kind == Control::loop || kind == Control::repeat) return 16;
    return kind == Control::branch ? 8 : 0;
  }
  bool operator==(const ControlOp&) const = default;
};

/// Calls the host. The parameters are two words: a function, then its argument.
/// Never saved.
struct HostOp {
  bool operator==(const HostOp&) const = default;
};

/// Every address that a node uses is in `params`, so one kind of relocation
/// serves all nodes.
struct Node {
  std::variant<EmptyOp, KernelOp, CopyOp, FillOp, ControlOp, HostOp> op;
  Bytes params{};
  bool operator==(const Node&) const = default;
};

/// `T`, const or not.
template <class Given, class T>
concept Is = std::same_as<std::remove_const_t<Given>, T>;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Calls the one of `cases` that takes the node's kind of operation. Every kind needs a case of its
/// own, so a new kind does not compile until each visitor says what to do with it.
template <class MaybeConstNode, class... Cases>
decltype(auto) visit_op(MaybeConstNode& node, Cases... cases) {
  static_assert(sizeof...(Cases) == std::variant_size_v<decltype(Node::op)>,
                "reprise: give each kind of node one case");
  return std::visit(Overloaded<Cases...>{std::move(cases)...}, node.op);
}

/// The kernel that a node runs, or null.
template <class MaybeConstNode>
auto* kernel_op(MaybeConstNode& node) {
  using Op = std::conditional_t<std::is_const_v<MaybeConstNode>, const KernelOp, KernelOp>;
  const auto none = static_cast<Op*>(nullptr);
  return visit_op(
      node, [&](const EmptyOp&) { return none; }, [](Op& op) { return &op; },
      [&](const CopyOp&) { return none; }, [&](const FillOp&) { return none; },
      [&](const ControlOp&) { return none; }, [&](const HostOp&) { return none; });
}

/// The marker that a node is, or null.
inline const ControlOp* control_op(const Node& node) {
  const ControlOp* const none = nullptr;
  return visit_op(
      node, [&](const EmptyOp&) { return none; }, [&](const KernelOp&) { return none; },
      [&](const CopyOp&) { return none; }, [&](const FillOp&) { return none; },
      [](const ControlOp& op) { return &op; }, [&](const HostOp&) { return none; });
}

/// The parameters of a copy, a fill, a loop's marker or a host node.
inline Bytes two_words(std::uint64_t first, std::uint64_t second) {
  Bytes params(16);
  write_at(params, 0, first);
  write_at(params, 8, second);
  return params;
}

/// `to` waits for `from`. Ports and type are those of `CUgraphEdgeData`; 0 is a
/// full dependency.
struct Edge {
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint8_t from_port = 0;
  std::uint8_t to_port = 0;
  std::uint8_t type = 0;
  auto operator<=>(const Edge&) const = default;
};

/// The type of an edge whose target may start early, and the port that such an edge leaves by.
inline constexpr std::uint8_t programmatic = 1;

/// Nodes are in an order in which they can run: each edge has `from < to`.
/// Edges are sorted.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  bool operator==(const Graph&) const = default;
};

/// A back end's handle to a kernel that is loaded.
using KernelHandle = const void*;

/// The position of `item` in `table`, to which it is added if it is new.
template <class T>
std::uint32_t intern(std::vector<T>& table, const std::type_identity_t<T>& item) {
  auto found = std::find(table.begin(), table.end(), item);
  if (found == table.end()) found = table.insert(table.end(), item);
  return static_cast<std::uint32_t>(found - table.begin());
}

/// The numbers of the kernels that a graph runs, each once.
inline std::vector<std::uint32_t> kernels_in(const Graph& graph) {
  std::vector<std::uint32_t> kernels;
  for (const Node& node : graph.nodes) {
    if (const KernelOp* op = kernel_op(node)) intern(kernels, op->kernel);
  }
  return kernels;
}

/// A captured graph, with the addresses that it had during the capture.
struct Capture {
  Graph graph;
  std::vector<KernelHandle> kernels;
  /// Memory that the graph allocated and freed again. Its allocation and free nodes have been
  /// replaced by empty nodes.
  std::vector<Range> allocations{};
  /// Keeps those addresses reserved, and keeps alive whatever was tied to the graph, such as the
  /// arguments of host nodes.
  std::shared_ptr<void> owner{};
};

}  // namespace reprise::inline REPRISE_ABI::detail
