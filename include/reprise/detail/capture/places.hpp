#pragma once

// From a schedule's uses to the footprints of its nodes, as far as that needs no run.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/node_traits.hpp>
#include <reprise/detail/program/schedule.hpp>
#include <reprise/detail/runtime/bindings.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace reprise::detail {

/// Numbers the memory of one schedule. An argument or a temporary has the number of its allocation.
/// After those comes a place for each allocation of the device's that holds buffers, since a kernel
/// that has a pointer to one slice may reach the next.
template <Backend B>
class Places {
 public:
  struct Group {
    std::vector<std::uint32_t> buffers;
    bool read_only = true;  ///< All of them were declared as weights.
    bool only_data = true;  ///< None of them `may_be_table`.
  };

  Places(const Schedule& schedule, const Signature& signature, const Bindings<B>& bindings)
      : schedule_(schedule), signature_(signature), buffers_(bindings.buffers) {
    for (const LiveBuffer<B>& buffer : buffers_) {
      if (const StorageRef<B> whole = storage_at<B>(bindings.device, buffer.range().base))
        ranges_.insert(ranges_.end(), {whole->range(), buffer.range()});
    }
    ranges_ = merged(std::move(ranges_));
    groups_.resize(ranges_.size());
    for (std::uint32_t i = 0; i < buffers_.size(); ++i) {
      const std::optional<std::uint32_t> place = place_at(buffers_[i].range().base);
      if (!place) continue;
      Group& group = groups_[*place - schedule.allocations.size()];
      group.buffers.push_back(i);
      group.read_only &= buffers_[i].role == Role::weight && !buffers_[i].name.empty();
      group.only_data &= !may_be_table(buffers_[i].view.dtype);
    }
  }

  /// Null for an argument or a temporary.
  [[nodiscard]] const Group* group_of(std::uint32_t place) const {
    const std::size_t first = schedule_.allocations.size();
    return place < first ? nullptr : &groups_[place - first];
  }

  [[nodiscard]] bool is_read_only(std::uint32_t place) const {
    if (const Group* group = group_of(place)) return group->read_only;
    const Allocation& allocation = schedule_.allocations[place];
    return allocation.source == Source::input && !signature_.inputs[allocation.index].in_place;
  }

  /// The schedule, with each use that can only read marked so.
  [[nodiscard]] Schedule with_reads_marked() const {
    Schedule marked = schedule_;
    for (Use& use : marked.uses) {
      if (const auto place = place_of(use)) use.effect = effect_on(*place, use.effect);
    }
    return marked;
  }

  /// `is_bounded(op)` says that a kernel touches only the memory that its parameters lead to.
  template <class IsBounded>
  [[nodiscard]] std::vector<Footprint> footprints(IsBounded is_bounded) const {
    std::vector<Footprint> all(schedule_.graph.nodes.size());
    for (std::uint32_t n = 0; n < all.size(); ++n) {
      const Node& node = schedule_.graph.nodes[n];
      const KernelOp* op = kernel_op(node);
      all[n].unbounded = traits_of(node).calls_host || (op != nullptr && !is_bounded(*op));
      const auto node_of = [](const Use& use) { return use.word.node; };
      const std::span<const Use> uses = std::ranges::equal_range(schedule_.uses, n, {}, node_of);
      for (const Use& use : uses) add_use(all[n], use);
      add_other_words(all[n], node, uses);
    }
    return all;
  }

 private:
  [[nodiscard]] std::optional<std::uint32_t> place_at(Address address) const {
    const std::optional<std::size_t> group = range_at(ranges_, address);
    if (!group) return std::nullopt;
    return schedule_.allocations.size() + *group;
  }

  /// None for a buffer in memory of unknown bounds.
  [[nodiscard]] std::optional<std::uint32_t> place_of(const Use& use) const {
    const Allocation& allocation = schedule_.allocations[use.allocation];
    if (allocation.source != Source::buffer) return use.allocation;
    return place_at(buffers_[allocation.index].range().base);
  }

  [[nodiscard]] Effect effect_on(std::uint32_t place, Effect effect) const {
    return effect == Effect::unknown && is_read_only(place) ? Effect::read : effect;
  }

  [[nodiscard]] bool holds_only_data(std::uint32_t place) const {
    if (const Group* group = group_of(place)) return group->only_data;
    const Allocation& allocation = schedule_.allocations[place];
    if (allocation.source != Source::input) return allocation.only_data;
    return !may_be_table(signature_.inputs[allocation.index].dtype);
  }

  /// Whether a word takes a value, such as a scalar's bits, and not an address.
  [[nodiscard]] bool is_value(const Allocation& allocation) const {
    const Source source = allocation.source;
    return source == Source::seed || source == Source::draw || source == Source::scalar_high ||
           (source == Source::input && signature_.inputs[allocation.index].scalar);
  }

  void add(Footprint& footprint, std::uint32_t place, Effect effect) const {
    const bool writes = effect_on(place, effect) != Effect::read;
    intern(writes ? footprint.written : footprint.read, place);
    footprint.given_table |= !holds_only_data(place);
    if (group_of(place) != nullptr) {
      footprint.writes_buffer |= writes;
    } else if (is_read_only(place)) {
      footprint.reads_input = true;
    }
  }

  /// A pointer to the start of one tensor may be meant as the end of the one before.
  void add_buffers_at(Footprint& footprint, Address address) const {
    for (const Address each : {address, address - 1}) {
      if (const auto place = place_at(each)) add(footprint, *place, Effect::unknown);
    }
  }

  void add_use(Footprint& footprint, const Use& use) const {
    const Allocation& allocation = schedule_.allocations[use.allocation];
    if (is_value(allocation)) return;
    const std::optional<std::uint32_t> place = place_of(use);
    if (place) add(footprint, *place, use.effect);
    const auto offset = static_cast<std::uint64_t>(use.offset);
    if (allocation.source != Source::buffer) {
      footprint.unbounded |= offset > allocation.bytes;  // it may as well belong to a neighbour
    } else if (!place) {
      footprint.unbounded = true;
    } else if (use.effect == Effect::unknown) {
      add_buffers_at(footprint, buffers_[allocation.index].range().base + offset);
    }
  }

  /// A pointer is no use if it leads to pinned memory, or if it is not aligned, as in a packed
  /// struct.
  void add_other_words(Footprint& footprint, const Node& node, std::span<const Use> uses) const {
    const std::size_t bytes = traits_of(node).address_bytes;
    auto next = uses.begin();
    for (std::size_t at = 0; at + sizeof(Address) <= bytes;) {
      if (next != uses.end() && next->word.offset < at + sizeof(Address)) {
        at = (next++)->word.offset + sizeof(Address);
        continue;
      }
      const Address word = read_at(node.params, at++);
      add_buffers_at(footprint, word);
      if (!place_at(word) && B::locate(word).kind != MemoryKind::unknown)
        footprint.unbounded = true;
    }
  }

  const Schedule& schedule_;
  const Signature& signature_;
  const std::vector<LiveBuffer<B>>& buffers_;
  std::vector<Range> ranges_;  // of the groups, sorted
  std::vector<Group> groups_;
};

}  // namespace reprise::detail
