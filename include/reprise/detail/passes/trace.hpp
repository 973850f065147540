#pragma once

// One capture of one shape, with the addresses that it had.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/program/schedule.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Something that is elsewhere in each capture: an input, an output, a temporary, or the
/// generator's seed or offset, which get made-up values so that their words can be found.
struct Region {
  Source source = Source::arena;
  std::uint32_t index = 0;
  Range range{};
  Lifetime lifetime{};
  bool only_data = false;  ///< As in `Allocation`.
  /// How many temporaries its body, or else the function, had made before it.
  std::uint32_t place_in_body = 0;

  /// 0 for an address inside, or just past the end.
  [[nodiscard]] std::uint64_t distance_to(Address address) const {
    if (address < range.base) return range.base - address;
    return address - std::min(address, range.end());
  }
};

class Trace {
 public:
  Graph graph;
  /// Temporaries that are known by address alone: declared scratch, and what the graph allocates.
  /// They are sorted and disjoint.
  std::vector<Range> scratch;
  /// The words that take scalar arguments, in order.
  std::vector<Relocation> scalars;
  std::vector<Shape> outputs;
  std::uint64_t draws = 0;
  /// For each kernel, where its parameters lie. An empty list, or none, says that this is not
  /// known.
  const std::vector<std::vector<Range>>* parameters = nullptr;

  [[nodiscard]] const std::vector<Region>& regions() const noexcept { return regions_; }

  void add_region(const Region& region) {
    index_.add({region.range.base, region.range.bytes + 1},
               static_cast<std::uint32_t>(regions_.size()));
    regions_.push_back(region);
  }

  /// False for a word that is made of several of a kernel's parameters, such as two `int`s.
  [[nodiscard]] bool may_be_pointer(Word word) const {
    const KernelOp* op = kernel_op(graph.nodes[word.node]);
    if (op == nullptr || parameters == nullptr || (*parameters)[op->kernel].empty()) return true;
    return std::ranges::any_of((*parameters)[op->kernel], [&](const Range& parameter) {
      return parameter.base <= word.offset && word.offset + sizeof(Address) <= parameter.end();
    });
  }

  /// Whether an address is in a region, or just past one.
  [[nodiscard]] bool touches_region(Address address) const {
    return index_.find(address).has_value();
  }

  /// The first region that holds an address.
  [[nodiscard]] std::optional<std::uint32_t> region_at(Address address) const {
    for (const std::uint32_t i : index_.overlapping({address, 1})) {
      if (regions_[i].range.contains(address)) return i;
    }
    return std::nullopt;
  }

  /// The region that starts at an address, even if it is empty.
  [[nodiscard]] std::optional<std::uint32_t> region_from(Address base) const {
    for (const std::uint32_t i : index_.overlapping({base, 1})) {
      if (regions_[i].range.base == base) return i;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::size_t> scratch_at(Address address) const {
    return range_at(scratch, address);
  }

 private:
  std::vector<Region> regions_;
  RangeIndex index_;
};

/// A word that points into `Trace::regions()[region]`. Lists of links are in the order of words.
struct Link {
  Word word;
  std::uint32_t region = 0;
  bool operator==(const Link&) const = default;
};

/// Whether two captures of one shape did the same work, as far as that shows outside parameters.
inline bool same_work(const Trace& a, const Trace& b) {
  const auto same_region = [](const Region& x, const Region& y) {
    return x.source == y.source && x.index == y.index && x.range.bytes == y.range.bytes;
  };
  return same_structure(a.graph, b.graph) && a.outputs == b.outputs &&
         std::ranges::equal(a.graph.nodes, b.graph.nodes, {}, &Node::op, &Node::op) &&
         std::ranges::equal(a.regions(), b.regions(), same_region);
}

}  // namespace reprise::inline REPRISE_ABI::detail
