#pragma once

// A capture calls each body once, whereas an eager run calls it as often as the flag says. The two
// agree only if no body changes anything on the host that later work depends on, as `std::swap(a,
// b)` does. A sample may never show that. So the function is captured again with some bodies
// skipped or repeated, and all its work must stay the same.

#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

struct Rehearsal {
  /// It changes the statements at this depth whose count so far has `value` in the bits of `mask`.
  std::uint32_t depth = 0;
  std::uint32_t mask = 0;
  std::uint32_t value = 0;
  /// How often it calls their first bodies: a branch's at most once, and a loop's up to its bound.
  /// A second body is called only if this is 0.
  std::uint32_t turns = 0;
};

/// The rehearsals for a trace whose own statements number `statements` at each depth. Of any two
/// statements, each is changed in some rehearsal that leaves the other as it was. If `at_length`,
/// loops also turn 3, 5, 8, 13 times and so on, and as often as is cheap. That shows such work as a
/// restart at every tenth turn.
inline std::vector<Rehearsal> rehearsals_for(const Trace& trace,
                                             std::span<const std::uint32_t> statements,
                                             bool at_length) {
  constexpr std::uint64_t most_nodes = 4096;
  constexpr std::uint64_t most_bytes = std::uint64_t{64} << 20;
  std::vector<Rehearsal> all;
  if (statements.empty()) return all;
  const Bodies bodies(trace.graph);
  for (std::uint32_t depth = 0; depth < statements.size(); ++depth) {
    std::uint64_t nodes = 1;
    std::uint64_t bytes = 1;
    std::uint32_t bound = 0;
    for (std::size_t n = 0; n < trace.graph.nodes.size(); ++n) {
      nodes += bodies[n].depth > depth ? 1U : 0U;
      const ControlOp* op = control_op(trace.graph.nodes[n]);
      if (op != nullptr && bodies[n].depth == depth) bound = std::max(bound, op->max_turns);
    }
    for (const Region& region : trace.regions())
      bytes += region.lifetime.depth > depth ? region.range.bytes : 0;
    const auto cheap = static_cast<std::uint32_t>(std::min(most_nodes / nodes, most_bytes / bytes));
    const std::uint32_t most = std::max(at_length ? std::min(cheap, bound) : 0, 2U);
    for (std::uint32_t turns = 2, before = 1; turns < most;
         before = std::exchange(turns, turns + before))
      all.push_back({depth, 0, 0, turns});
    all.push_back({depth, 0, 0, most});
    all.push_back({depth});
    for (std::uint32_t bit = 1; bit < statements[depth]; bit *= 2) {
      for (const std::uint32_t turns : {0U, 2U})
        all.insert(all.end(), {{depth, bit, 0, turns}, {depth, bit, bit, turns}});
    }
  }
  return all;
}

/// A byte of a kernel's parameters that was another in a rehearsal, but may be only padding.
struct StrayByte {
  std::uint32_t node = 0;
  std::uint32_t offset = 0;
  std::byte value{};
};
using StrayBytes = std::vector<StrayByte>;

/// The plan with those bytes. If they are padding, it gives the same results. Returns nothing if
/// one lies in a pointer.
inline std::optional<Plan> with_stray_bytes(Plan plan, const StrayBytes& strays) {
  for (const StrayByte& stray : strays) {
    const auto covers = [&](const Relocation& each) {
      return each.node == stray.node && stray.offset - each.offset < sizeof(Address);
    };
    if (std::ranges::any_of(plan.relocations, covers)) return std::nullopt;
    plan.graph.nodes[stray.node].params[stray.offset] = stray.value;
  }
  return plan;
}

inline CaptureError changes_the_host(const std::string& symptom) {
  return CaptureError(
      "a body of while_loop or if_else changes something on the host that other work depends on, "
      "which no call could repeat (on another path, " +
      symptom +
      "); keep such values in tensors, and write to those with copy in place of assigning or "
      "swapping them");
}

class RehearsalCheck {
 public:
  /// Gives the parts of a kernel's parameters that may have padding.
  using Padded = std::function<std::vector<Range>(std::uint32_t kernel)>;
  /// Tells the addresses that kernels get and ignore.
  using IsDead = bool (*)(Address);

  /// `first` and `second` are ordinary captures, and `links` are the words that moved between them.
  RehearsalCheck(const Trace& first, const Trace& second, std::span<const Link> links,
                 const Trace& rehearsed, Padded padded, IsDead is_dead)
      : first_(first),
        second_(second),
        links_(links),
        rehearsed_(rehearsed),
        padded_(std::move(padded)),
        is_dead_(is_dead),
        bodies_(first.graph) {}

  /// The node of `first` at which the rehearsal's work departs from it, if it does.
  std::optional<std::uint32_t> departure() {
    const std::size_t count = first_.graph.nodes.size();
    std::uint32_t n = 0;
    for (const Node& node : rehearsed_.graph.nodes) {
      const ControlOp* op = control_op(node);
      if (op != nullptr && op->kind == Control::skipped) {
        n = bodies_[n - 1].next;
      } else if (op != nullptr && op->kind == Control::again) {
        if (n == count || bodies_[n].last != n || bodies_[n].first == n)
          return std::min<std::size_t>(n, count - 1);
        std::erase_if(twins_, [&](const auto& each) {
          return first_.regions()[each.first].lifetime.depth > bodies_[n].depth;
        });
        n = bodies_[n].first + 1;
      } else if (n != count && same_node(n, node)) {
        ++n;
      } else {
        return std::min<std::size_t>(n, count - 1);
      }
    }
    if (n == count && first_.outputs == rehearsed_.outputs) return std::nullopt;
    return std::min<std::size_t>(n, count - 1);
  }

  /// Those that `departure` has passed over.
  [[nodiscard]] const StrayBytes& strays() const noexcept { return strays_; }

 private:
  bool same_node(std::uint32_t n, const Node& node) {
    const Node& own = first_.graph.nodes[n];
    if (own.op != node.op || own.params.size() != node.params.size()) return false;
    const auto in_words = [](Bytes params) {
      params.resize(round_up(params.size(), 8));
      return params;
    };
    const Bytes a = in_words(own.params);
    const Bytes b = in_words(second_.graph.nodes[n].params);
    const Bytes c = in_words(node.params);
    for (std::uint32_t at = 0; at < a.size(); at += 8) {
      if (!same_word({n, at}, read_at(a, at), read_at(b, at), read_at(c, at)) &&
          !note_strays({n, at}, node))
        return false;
    }
    return true;
  }

  /// Returns false unless all that differs in the word may be padding.
  bool note_strays(Word word, const Node& node) {
    const KernelOp* op = kernel_op(node);
    if (op == nullptr || std::ranges::binary_search(links_, word, {}, &Link::word)) return false;
    const std::vector<Range> padded = padded_(op->kernel);
    const Bytes& own = first_.graph.nodes[word.node].params;
    for (std::uint32_t at = word.offset; at < word.offset + 8 && at < own.size(); ++at) {
      if (own[at] == node.params[at]) continue;
      if (std::ranges::none_of(padded, [&](Range each) { return at - each.base < each.bytes; }))
        return false;
      strays_.push_back({word.node, at, node.params[at]});
    }
    return true;
  }

  bool same_word(Word word, Address first, Address second, Address found) {
    const auto link = std::ranges::lower_bound(links_, word, {}, &Link::word);
    if (link != links_.end() && link->word == word) {
      const Region& region = first_.regions()[link->region];
      return is_twin(link->region, found - (first - region.range.base));
    }
    if (found == first || (first_.scratch_at(first) && rehearsed_.scratch_at(found))) return true;
    if (is_dead_(first) && is_dead_(found)) return true;
    // What differs between ordinary captures is left to the proof. It may be half of a word.
    constexpr Address low = 0xffff'ffff;
    const auto agrees = [&](Address half) {
      return ((first ^ second) & half) != 0 || ((first ^ found) & half) == 0;
    };
    return (agrees(low) && agrees(~low)) || (first != second && rehearsed_.touches_region(found));
  }

  /// Whether a region's twin may start at `base`, which it then must wherever the region is used.
  bool is_twin(std::uint32_t number, Address base) {
    if (const auto known = twins_.find(number); known != twins_.end())
      return known->second->range.base == base;
    const Region& region = first_.regions()[number];
    const std::optional<std::uint32_t> found = rehearsed_.region_from(base);
    if (!found) return false;
    const Region& twin = *(twins_[number] = &rehearsed_.regions()[*found]);
    return twin.source == region.source && twin.index == region.index &&
           twin.range.bytes == region.range.bytes && twin.place_in_body == region.place_in_body &&
           twin.lifetime.depth == region.lifetime.depth;
  }

  const Trace& first_;
  const Trace& second_;
  std::span<const Link> links_;
  const Trace& rehearsed_;
  Padded padded_;
  IsDead is_dead_;
  Bodies bodies_;
  StrayBytes strays_;
  std::map<std::uint32_t, const Region*> twins_;  // by the region of `first_`
};

}  // namespace reprise::inline REPRISE_ABI::detail
