#pragma once

// The loops and branches of a graph. Their markers are nodes like any other, so that all the nodes
// have one numbering, and most code need not know of them.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/limits.hpp>
#include <reprise/detail/program/node_traits.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

inline bool has_bodies(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return control_op(node) != nullptr; });
}

inline std::string nested_too_deeply() {
  return text("loops and branches nest more than ", limits::bodies, " deep, which is the limit");
}

/// Where each node lies. A statement is a loop or a branch with all its markers, or one other node.
class Bodies {
 public:
  static constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();

  struct Place {
    std::uint32_t body = none;  ///< The marker that opens the body around its statement.
    std::uint32_t depth = 0;    ///< How many bodies lie around that.
    std::uint32_t first = 0;    ///< The statement's first node.
    std::uint32_t last = 0;     ///< Its last, or `none` if it is never closed.
    std::uint32_t next = none;  ///< For a marker that opens a body, the one that closes it.
  };

  explicit Bodies(const Graph& graph) {
    places_.reserve(graph.nodes.size());
    std::vector<std::uint32_t> open;
    for (std::uint32_t n = 0; n < graph.nodes.size() && fault_.empty(); ++n) add(graph, n, open);
    if (open.empty()) return;
    whole_ = places_[open.front()].first;
    if (fault_.empty()) fault_ = text("node ", open.back(), " opens a body that is never closed");
  }

  /// What is wrong with the markers. Nothing else here may be used unless this is empty.
  [[nodiscard]] const std::string& fault() const noexcept { return fault_; }
  /// How many nodes come before the first statement that is never closed, if there is one.
  [[nodiscard]] std::optional<std::uint32_t> whole() const noexcept { return whole_; }

  [[nodiscard]] const Place& operator[](std::size_t node) const { return places_[node]; }

  /// The first node of the statement at `depth` that holds this node.
  [[nodiscard]] std::uint32_t statement_of(std::uint32_t node, std::uint32_t depth) const {
    while (places_[node].depth > depth) node = places_[node].body;
    return places_[node].first;
  }

 private:
  void add(const Graph& graph, std::uint32_t n, std::vector<std::uint32_t>& open) {
    const ControlOp* op = control_op(graph.nodes[n]);
    if (op != nullptr && op->kind != Control::loop && op->kind != Control::branch)
      return close(graph, n, open);
    const auto depth = static_cast<std::uint32_t>(open.size());
    places_.push_back({open.empty() ? none : open.back(), depth, n, op != nullptr ? none : n});
    if (depth != 0 && traits_of(graph.nodes[n]).calls_host)
      fault_ = "a body of a loop or a branch has a host callback, which CUDA cannot run there";
    if (op == nullptr) return;
    open.push_back(n);
    if (depth == limits::bodies) fault_ = nested_too_deeply();
  }

  void close(const Graph& graph, std::uint32_t n, std::vector<std::uint32_t>& open) {
    const Control kind = control_op(graph.nodes[n])->kind;
    const auto follows = [&](Control opener) {
      return !open.empty() && control_op(graph.nodes[open.back()])->kind == opener;
    };
    const bool fits =
        (kind == Control::repeat && follows(Control::loop)) ||
        (kind == Control::otherwise && follows(Control::branch)) ||
        (kind == Control::join && (follows(Control::branch) || follows(Control::otherwise)));
    if (!fits) {
      fault_ = text("node ", n, " closes a body that is not open");
      return;
    }
    places_.push_back(places_[open.back()]);
    places_[open.back()].next = n;
    open.back() = n;
    if (kind == Control::otherwise) return;
    open.pop_back();
    for (std::uint32_t marker = places_[n].first; marker != none; marker = places_[marker].next)
      places_[marker].last = n;
  }

  std::vector<Place> places_;
  std::optional<std::uint32_t> whole_;
  std::string fault_;
};

/// The graph's edges, changed so that none leads into or out of a body but through its markers.
/// Work that was ordered stays so, whichever bodies run and however often.
inline std::vector<Edge> enclosed_edges(const Graph& graph, const Bodies& bodies) {
  const auto count = static_cast<std::uint32_t>(graph.nodes.size());
  std::vector<Edge> edges;
  std::vector<bool> waits(count);
  std::vector<bool> awaited(count);
  for (const Edge& edge : graph.edges) {
    std::uint32_t depth = std::min(bodies[edge.from].depth, bodies[edge.to].depth);
    const auto around = [&](std::uint32_t node) { return bodies.statement_of(node, depth); };
    while (bodies[around(edge.from)].body != bodies[around(edge.to)].body) --depth;
    const std::uint32_t from = around(edge.from);
    const std::uint32_t to = around(edge.to);
    if (from == to) continue;
    const bool is_plain = bodies[from].last == from && bodies[to].last == to;
    const Edge& kept = edges.emplace_back(is_plain ? edge : Edge{bodies[from].last, to});
    waits[to] = true;
    // A programmatic edge lets its target end before its source.
    if (kept == Edge{kept.from, kept.to}) awaited[kept.from] = true;
  }
  for (std::uint32_t n = 0; n < count; ++n) {
    const Bodies::Place& place = bodies[n];
    if (place.next == n + 1) edges.push_back({n, n + 1});
    if (place.body == Bodies::none) continue;
    if (place.first == n && !waits[n]) edges.push_back({place.body, n});
    if (place.last == n && !awaited[n]) edges.push_back({n, bodies[place.body].next});
  }
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

/// Calls `visit(node)` on the nodes in `order` as they come to run, which is many times or never
/// for those in a body. `holds(marker)` reads that marker's flag. Each body must be in one piece in
/// `order`.
template <class Holds, class Visit>
void follow_bodies(const Graph& graph, const Bodies& bodies, std::span<const std::uint32_t> order,
                   Holds holds, Visit visit) {
  std::vector<std::size_t> position(order.size());
  for (std::size_t at = 0; at < order.size(); ++at) position[order[at]] = at;
  std::vector<std::uint32_t> turns(order.size());
  for (std::size_t at = 0; at < order.size(); ++at) {
    const std::uint32_t n = order[at];
    visit(n);
    const ControlOp* op = control_op(graph.nodes[n]);
    if (op == nullptr || op->kind == Control::join) continue;
    const Bodies::Place& place = bodies[n];
    if (op->kind == Control::loop) turns[n] = 0;
    if (op->kind == Control::loop || op->kind == Control::repeat) {
      const bool turning =
          turns[place.first]++ < control_op(graph.nodes[place.first])->max_turns && holds(n);
      at = position[turning ? place.first : place.last];
    } else if (op->kind == Control::otherwise || !holds(n)) {
      at = position[place.next];
    }
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
