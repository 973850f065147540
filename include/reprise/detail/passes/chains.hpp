#pragma once

// A list scheduler. It puts nodes on a few chains, each of which runs one node at a time. That
// needs fewer waits between branches than the widest order does.

#include <reprise/detail/passes/reorder.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/graph_order.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Which of the nodes that are ready gets its chain next.
enum class Pick : std::uint8_t {
  longest_path,    ///< The one with the longest path to the end, which tends to be fastest.
  captured_first,  ///< The one that was captured first, which keeps fewer temporaries alive.
};

class ChainScheduler {
 public:
  using Time = std::chrono::nanoseconds;

  /// `times` are those of the nodes, and `wait` is what it costs to wait for another chain. The
  /// edges are as in a `Graph`.
  ChainScheduler(std::span<const Time> times, std::span<const Edge> dependencies,
                 Time wait = std::chrono::microseconds(2))
      : times_(times),
        wait_(wait),
        dependencies_(dependencies),
        needs_(times.size()),
        to_end_(times.begin(), times.end()) {
    for (const Edge& edge : std::views::reverse(dependencies)) {
      needs_[edge.to].push_back(edge.from);
      to_end_[edge.from] = std::max(to_end_[edge.from], times[edge.from] + to_end_[edge.to]);
    }
  }

  [[nodiscard]] NodeOrder schedule(std::size_t chains, Pick pick) const {
    const auto priority = [&](std::uint32_t node) -> std::uint64_t {
      return pick == Pick::longest_path ? ~static_cast<std::uint64_t>(to_end_[node].count()) : node;
    };
    std::vector<std::uint32_t> nodes = topological_order(times_.size(), dependencies_, priority);
    const std::vector<Slot> slots = assign(nodes, chains);
    std::ranges::sort(nodes, {}, [&](std::uint32_t node) {
      return std::pair(slots[node].start, slots[node].turn);
    });
    return connect(nodes, slots, chains);
  }

 private:
  /// When and where a node runs. The better of two is the lesser.
  struct Slot {
    Time start{};
    std::size_t waits = 0;
    std::size_t chain = 0;
    std::size_t turn = 0;  ///< How many nodes got their slots before it.
    auto operator<=>(const Slot&) const = default;
  };

  /// The earliest that another chain can go on from a node.
  [[nodiscard]] Time seen_elsewhere(std::uint32_t node, std::span<const Slot> slots) const {
    return slots[node].start + times_[node] + wait_;
  }

  /// Puts each node in turn on the chain where it starts soonest.
  [[nodiscard]] std::vector<Slot> assign(std::span<const std::uint32_t> nodes,
                                         std::size_t chains) const {
    std::vector<Slot> slots(nodes.size());
    std::vector<Time> ends(chains);
    for (std::size_t turn = 0; turn < nodes.size(); ++turn) {
      const std::uint32_t node = nodes[turn];
      Slot best{Time::max()};
      for (std::size_t chain = 0; chain < chains; ++chain) {
        Slot slot{ends[chain], 0, chain, turn};
        for (const std::uint32_t need : needs_[node]) {
          if (slots[need].chain == chain) continue;
          slot.start = std::max(slot.start, seen_elsewhere(need, slots));
          ++slot.waits;
        }
        best = std::min(best, slot);
      }
      slots[node] = best;
      ends[best.chain] = best.start + times_[node];
    }
    return slots;
  }

  /// Numbers the nodes, which come in the order of their starts, and adds the edges.
  [[nodiscard]] NodeOrder connect(std::span<const std::uint32_t> nodes, std::span<const Slot> slots,
                                  std::size_t chains) const {
    NodeOrder order{std::vector<std::uint32_t>(nodes.size()), {}};
    std::vector<std::vector<std::uint32_t>> on_chain(chains);
    // For each node, how many nodes of each chain are certain to have ended once it has.
    std::vector ended(nodes.size(), std::vector<std::size_t>(chains));
    for (std::uint32_t number = 0; number < nodes.size(); ++number) {
      const std::uint32_t node = nodes[number];
      const auto follow = [&](std::uint32_t earlier) {
        order.edges.push_back({order.numbers[earlier], number});
        for (std::size_t chain = 0; chain < chains; ++chain)
          ended[node][chain] = std::max(ended[node][chain], ended[earlier][chain]);
      };
      const auto ends_in_time = [&](std::uint32_t other) {
        return seen_elsewhere(other, slots) <= slots[node].start;
      };

      std::vector<std::uint32_t>& own = on_chain[slots[node].chain];
      if (!own.empty()) follow(own.back());
      for (const std::uint32_t need : needs_[node]) {
        const std::size_t chain = slots[need].chain;
        // A wait for the latest node that will have ended costs no more, and may spare later waits.
        if (ended[node][chain] < ended[need][chain])
          follow(*(std::ranges::partition_point(on_chain[chain], ends_in_time) - 1));
      }
      own.push_back(node);
      ended[node][slots[node].chain] = own.size();
      order.numbers[node] = number;
    }
    std::sort(order.edges.begin(), order.edges.end());
    return order;
  }

  std::span<const Time> times_;
  Time wait_;
  std::span<const Edge> dependencies_;
  std::vector<std::vector<std::uint32_t>> needs_;
  std::vector<Time> to_end_;  // the longest path from each node's start
};

}  // namespace reprise::inline REPRISE_ABI::detail
