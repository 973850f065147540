#pragma once

// Finds which words of a captured graph are pointers. Parameters hold garbage that can look like
// one, so the evidence is two captures at different addresses: a word that moves with a region
// points into it.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/passes/arena.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/program.hpp>
#include <reprise/detail/program/variants.hpp>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Something that is elsewhere in each capture: an input, an output, a temporary, or the
/// generator's seed or offset, which are given made-up values to be found by.
struct Region {
  Source source = Source::scratch;
  std::uint32_t index = 0;
  Range range{};
  Lifetime lifetime{};

  /// 0 for an address inside, or just past the end.
  [[nodiscard]] std::uint64_t distance_to(Address address) const {
    if (address < range.base) return range.base - address;
    return address - std::min(address, range.end());
  }
};

/// One capture of one shape.
struct Trace {
  Graph graph;
  std::vector<Region> regions;
  /// Scratch that is known by address alone: declared, or allocated by the graph. Disjoint.
  std::vector<Range> work_areas{};
  /// The words that take scalar arguments, in order.
  std::vector<Relocation> scalars{};
  std::vector<Shape> outputs{};
  std::uint64_t draws = 0;

  [[nodiscard]] bool in_region(Address address) const {
    return std::ranges::any_of(regions,
                               [&](const Region& r) { return r.distance_to(address) == 0; });
  }

  [[nodiscard]] std::optional<std::size_t> work_area_at(Address address) const {
    for (std::size_t i = 0; i < work_areas.size(); ++i) {
      if (work_areas[i].contains(address)) return i;
    }
    return std::nullopt;
  }
};

/// An aligned 8 bytes of a node's parameters.
struct Word {
  std::uint32_t node = 0;
  std::uint32_t offset = 0;
  auto operator<=>(const Word&) const = default;
};

/// A word that points into `Trace::regions[region]`. Lists of links are in the order of words.
struct Link {
  Word word;
  std::size_t region = 0;
  bool operator==(const Link&) const = default;
};

/// Calls `visit(word, value)` on each word that could hold a device address.
template <class Visit>
void for_each_word(const Graph& graph, Visit visit) {
  for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (std::holds_alternative<HostOp>(node.op)) continue;
    const std::size_t end = std::holds_alternative<FillOp>(node.op) ? 8 : node.params.size();
    for (std::uint32_t at = 0; at + 8 <= end; at += 8) visit(Word{n, at}, read_at(node.params, at));
  }
}

/// Whether two captures of one shape did the same work, as far as that shows outside parameters.
inline bool same_work(const Trace& a, const Trace& b) {
  const auto same_region = [](const Region& x, const Region& y) {
    return x.source == y.source && x.index == y.index && x.range.bytes == y.range.bytes;
  };
  return same_structure(a.graph, b.graph) && a.outputs == b.outputs &&
         std::ranges::equal(a.graph.nodes, b.graph.nodes, {}, &Node::op, &Node::op) &&
         std::ranges::equal(a.regions, b.regions, same_region);
}

/// The words of `a` that moved with a region in `b`, which did the same work. Neighbours can move
/// by one distance, and kernels form pointers outside their buffers, so the nearest region wins.
inline std::vector<Link> find_links(const Trace& a, const Trace& b) {
  std::vector<Link> links;
  for_each_word(a.graph, [&](Word word, Address value) {
    const std::uint64_t moved = read_at(b.graph.nodes[word.node].params, word.offset) - value;
    if (moved == 0 || a.work_area_at(value)) return;
    std::optional<std::size_t> best;
    for (std::size_t i = 0; i < a.regions.size(); ++i) {
      if (b.regions[i].range.base - a.regions[i].range.base != moved) continue;
      if (!best || a.regions[i].distance_to(value) < a.regions[*best].distance_to(value)) best = i;
    }
    if (best) links.push_back({word, *best});
  });
  return links;
}

/// Whether links found at another shape describe `trace` too, which spares a second capture:
/// each linked word lies in its region, and no other word lies in any.
inline bool links_hold(const Trace& trace, std::span<const Link> links) {
  bool hold = true;
  auto next = links.begin();
  for_each_word(trace.graph, [&](Word word, Address value) {
    if (next != links.end() && next->word == word) {
      const std::size_t region = (next++)->region;
      hold = hold && region < trace.regions.size() && trace.regions[region].distance_to(value) == 0;
    } else {
      hold = hold && !trace.in_region(value);
    }
  });
  return hold && next == links.end();
}

/// A place in one of `Program::buffers`.
struct BufferOffset {
  std::uint32_t buffer = 0;
  std::int64_t offset = 0;
};

/// Turns a trace into a plan. `find_buffer(word, value)` is asked about each word that is not
/// linked and not in scratch, and returns an optional `BufferOffset`.
template <class FindBuffer>
Plan make_plan(const Trace& trace, std::span<const Link> links, FindBuffer find_buffer) {
  Plan plan{trace.graph, trace.scalars, trace.outputs, 0, trace.draws};
  // Scratch is numbered by region, then work area, until it has a place. Unused scratch gets none.
  std::vector<Tenant> tenants(trace.regions.size() + trace.work_areas.size());
  auto next = links.begin();
  for_each_word(trace.graph, [&](Word word, Address value) {
    const auto relocate = [&](Source source, std::size_t index, std::uint64_t addend) {
      plan.relocations.push_back({word.node, word.offset, source, static_cast<std::uint32_t>(index),
                                  static_cast<std::int64_t>(addend)});
    };
    if (next != links.end() && next->word == word) {
      const std::size_t i = (next++)->region;
      const Region& region = trace.regions[i];
      const bool scratch = region.source == Source::scratch;
      if (scratch) tenants[i] = {region.range.bytes, region.lifetime};
      relocate(region.source, scratch ? i : region.index, value - region.range.base);
    } else if (const auto area = trace.work_area_at(value)) {
      const Range& range = trace.work_areas[*area];
      const std::uint64_t lead = range.base % device_alignment;
      tenants[trace.regions.size() + *area] = {lead + range.bytes};
      relocate(Source::scratch, trace.regions.size() + *area, value - range.base + lead);
    } else if (const std::optional<BufferOffset> place = find_buffer(word, value)) {
      relocate(Source::buffer, place->buffer, static_cast<std::uint64_t>(place->offset));
    }
  });

  const Arena arena = lay_out_arena(tenants);
  plan.scratch_bytes = arena.bytes;
  for (Relocation& relocation : plan.relocations) {
    write_at(plan.graph.nodes[relocation.node].params, relocation.offset, Address{0});
    if (relocation.source != Source::scratch) continue;
    relocation.addend +=
        static_cast<std::int64_t>(arena.offsets[std::exchange(relocation.index, 0)]);
  }
  std::ranges::sort(plan.relocations, {},
                    [](const Relocation& r) { return Word{r.node, r.offset}; });
  return plan;
}

}  // namespace reprise::detail
