#pragma once

// A graph is captured with its inputs apart from its state, but a call may pass state as an input.
// This tells whether the call then reads there what the function would.

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/function.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// How the nodes that read some memory are ordered against the other nodes that may write to it.
struct ReadOrder {
  bool is_fixed = true;     ///< No read can run at the same time as a write.
  bool reads_first = true;  ///< No read can follow a write, so a copy holds what each would see.
};

inline ReadOrder read_order(const Graph& graph, const std::set<std::uint32_t>& readers,
                            const std::set<std::uint32_t>& writers) {
  ReadOrder order;
  const Bodies bodies(graph);
  for (const std::uint32_t reader : readers) {
    std::vector<bool> after(graph.nodes.size());
    std::vector<bool> before(graph.nodes.size());
    after[reader] = before[reader] = true;
    for (const Edge& edge : graph.edges) after[edge.to] = after[edge.to] || after[edge.from];
    for (const Edge& edge : std::views::reverse(graph.edges))
      before[edge.from] = before[edge.from] || before[edge.to];
    for (const std::uint32_t writer : writers) {
      const std::uint32_t statement = bodies.statement_of(writer, 0);
      const bool may_repeat =
          bodies[statement].last != statement && bodies.statement_of(reader, 0) == statement;
      order.is_fixed &= after[writer] || before[writer];
      order.reads_first &= after[writer] && !may_repeat;
    }
  }
  return order;
}

/// Remembers the orders in one function, for any thread.
template <Backend B>
class Aliases {
 public:
  Aliases(const Function& function, const Bindings<B>& bindings)
      : function_(function), buffers_(bindings.buffers) {}

  /// Of the reads of an input, against the uses of any state.
  ReadOrder order(std::uint64_t shape, std::size_t input) {
    const std::pair key(static_cast<std::size_t>(function_.variant_of[shape]), input);
    const std::scoped_lock lock(mutex_);
    if (!known_.contains(key)) known_.emplace(key, find_order(key.first, input));
    return known_.at(key);
  }

 private:
  [[nodiscard]] ReadOrder find_order(std::size_t variant, std::size_t input) const {
    // The graph starts with a copy of such an input, and does not show who reads that.
    if (!function_.signature.inputs[input].copied_because.empty()) return {false, false};

    const Plan& plan = (*function_.variants)[variant].first;
    std::set<std::uint32_t> readers;
    std::set<std::uint32_t> writers;
    for (const Relocation& each : plan.relocations) {
      if (each.source == Source::input && each.index == input) readers.insert(each.node);
      if (reaches_state(each)) writers.insert(each.node);
    }
    ReadOrder order = read_order(plan.graph, readers, writers);
    // A schedule of `optimize` lets only reads of state run beside a read of an input.
    order.is_fixed |= !function_.tunings.empty() && function_.tunings[variant].chains != 1;
    return order;
  }

  [[nodiscard]] bool reaches_state(const Relocation& relocation) const {
    if (relocation.source != Source::buffer) return false;
    const LiveBuffer<B>& buffer = buffers_[relocation.index];
    return buffer.role == Role::state || !buffer.pointers.empty();
  }

  const Function& function_;
  const std::vector<LiveBuffer<B>>& buffers_;
  std::mutex mutex_;
  std::map<std::pair<std::size_t, std::size_t>, ReadOrder> known_;  // by variant and input
};

}  // namespace reprise::inline REPRISE_ABI::detail
