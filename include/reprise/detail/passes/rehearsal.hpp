#pragma once

// A capture calls each body once, whereas an eager run calls it as often as the flag says. The two
// agree only if no body changes anything on the host that later work depends on, as `std::swap(a,
// b)` does. A sample may never show that. So the function is captured again with some bodies
// skipped or called twice, and all its work must stay the same.

#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/node_traits.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>

namespace reprise::inline REPRISE_ABI::detail {

struct Rehearsal {
  std::uint32_t depth = 0;  ///< Of the statements that it changes.
  /// Whether it takes their flags for true, so that a loop turns twice, or for false.
  bool taken = false;
};

class RehearsalCheck {
 public:
  /// `first` and `second` are ordinary captures, and `links` are the words that moved between them.
  RehearsalCheck(const Trace& first, const Trace& second, std::span<const Link> links,
                 const Trace& rehearsed)
      : first_(first),
        second_(second),
        links_(links),
        rehearsed_(rehearsed),
        bodies_(first.graph) {}

  /// The node of `first` at which the rehearsal's work departs from it, if it does.
  std::optional<std::uint32_t> departure() && {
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
      } else if (n == count || !same_node(n++, node)) {
        return n - 1;
      }
    }
    if (n == count && first_.outputs == rehearsed_.outputs) return std::nullopt;
    return std::min<std::size_t>(n, count - 1);
  }

 private:
  bool same_node(std::uint32_t n, const Node& node) {
    const Node& own = first_.graph.nodes[n];
    if (own.op != node.op || own.params.size() != node.params.size()) return false;
    const auto padded = [](Bytes params) {
      params.resize(round_up(params.size(), 8));
      return params;
    };
    const Bytes a = padded(own.params);
    const Bytes b = padded(second_.graph.nodes[n].params);
    const Bytes c = padded(node.params);
    for (std::uint32_t at = 0; at < a.size(); at += 8) {
      if (!same_word({n, at}, read_at(a, at), read_at(b, at), read_at(c, at))) return false;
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
  Bodies bodies_;
  std::map<std::uint32_t, const Region*> twins_;  // by the region of `first_`
};

}  // namespace reprise::inline REPRISE_ABI::detail
