#pragma once

// From a schedule's uses to the footprints of its nodes, as far as that needs no run.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/device/storage_at.hpp>
#include <reprise/detail/passes/link.hpp>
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

namespace reprise::inline REPRISE_ABI::detail {

/// Numbers the memory of one schedule. An argument or a temporary has the number of its allocation.
/// After those comes a place for each allocation of the device's that holds buffers, since a kernel
/// that has a pointer to one slice may reach the next.
template <Backend B>
class Places {
 public:
  struct Group {
    std::vector<std::uint32_t> buffers;
    Range range{};
    bool read_only = true;  ///< All of them were declared as weights.
    bool only_data = true;  ///< None of them `may_be_table`.
  };

  /// `reaches` are those of the bindings' kernels. `parts` are sorted and disjoint. Scratch that
  /// holds some of those is split, and has a place for each.
  Places(const Schedule& schedule, const Signature& signature, const Bindings<B>& bindings,
         std::span<const KernelReach> reaches, std::span<const Range> parts = {})
      : schedule_(schedule),
        signature_(signature),
        buffers_(bindings.buffers),
        reaches_(reaches),
        parts_(parts),
        ranges_(parts.begin(), parts.end()) {
    for (const LiveBuffer<B>& buffer : buffers_) {
      const StorageRef<B> whole = storage_at<B>(bindings.device, buffer.range().base);
      if (whole && !is_split(buffer))
        ranges_.insert(ranges_.end(), {whole->range(), buffer.range()});
    }
    ranges_ = merged(std::move(ranges_));
    for (const Range& range : ranges_) groups_.push_back({{}, range});
    for (const Range& each : parts) {
      Group& group = groups_[range_at(ranges_, each.base).value_or(0)];
      group.read_only = group.only_data = false;
    }
    for (std::uint32_t i = 0; i < buffers_.size(); ++i) {
      const std::optional<std::size_t> number = range_at(ranges_, buffers_[i].range().base);
      if (!number || is_split(buffers_[i])) continue;
      Group& group = groups_[*number];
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

  /// The schedule as the check of a pass should see it: with an allocation for each place, and only
  /// the uses that touch memory, each with what is known of its effect.
  [[nodiscard]] Schedule with_effects() const {
    Schedule marked = schedule_;
    marked.uses.clear();
    marked.allocations.resize(schedule_.allocations.size() + groups_.size());
    for (const Use& use : schedule_.uses) {
      const std::optional<std::uint32_t> place = place_of(use);
      const std::optional<Effect> effect = effect_at(use.word, use.effect);
      if (place && effect) marked.uses.push_back({use.word, *place, 0, effect_on(*place, *effect)});
    }
    return marked;
  }

  [[nodiscard]] std::vector<Footprint> footprints() const {
    std::vector<Footprint> all(schedule_.graph.nodes.size());
    for (std::uint32_t n = 0; n < all.size(); ++n) {
      const Node& node = schedule_.graph.nodes[n];
      all[n].unbounded = traits_of(node).calls_host || control_op(node) != nullptr;
      if (const KernelOp* op = kernel_op(node)) {
        const KernelReach& reach = reaches_[op->kernel];
        all[n].unbounded =
            !reach.bounded || has_attribute(*op, "cooperative") || has_encoded_pointer(node, reach);
        all[n].indexes = reach.indexes;
        all[n].polls = reach.polls;
      }
      const auto node_of = [](const Use& use) { return use.word.node; };
      const std::span<const Use> uses = std::ranges::equal_range(schedule_.uses, n, {}, node_of);
      for (const Use& use : uses) add_use(all[n], use);
      add_other_words(all[n], n, uses);
    }
    return all;
  }

 private:
  /// Whether it makes an address of a word that is neither a plain address nor a small offset.
  static bool has_encoded_pointer(const Node& node, const KernelReach& reach) {
    return std::ranges::any_of(reach.high_words, [&](std::uint32_t at) {
      if (at + sizeof(std::int32_t) > node.params.size()) return false;
      const auto high = read_at<std::int32_t>(node.params, at);
      return high < -1 || high > 0xffff;
    });
  }

  [[nodiscard]] bool is_split(const LiveBuffer<B>& buffer) const {
    const auto next = std::ranges::upper_bound(parts_, buffer.range().base, {}, &Range::end);
    return buffer.role == Role::scratch && next != parts_.end() && next->overlaps(buffer.range());
  }

  /// What a node may do through the 8 bytes at some offset, which need not be aligned. Nothing if
  /// its code makes no address of them.
  [[nodiscard]] std::optional<Effect> effect_at(Word word, Effect otherwise) const {
    const KernelOp* op = kernel_op(schedule_.graph.nodes[word.node]);
    if (op == nullptr) return otherwise;
    const KernelReach& reach = reaches_[op->kernel];
    const std::size_t first = word.offset / 8;
    const std::size_t last = (word.offset + 7) / 8;
    if (last >= reach.used.size()) return otherwise;
    if (reach.written[first] || reach.written[last]) return Effect::write;
    return reach.used[first] || reach.used[last] ? std::optional(Effect::read) : std::nullopt;
  }

  [[nodiscard]] std::optional<std::uint32_t> place_at(Address address) const {
    const std::optional<std::size_t> group = range_at(ranges_, address);
    if (!group) return std::nullopt;
    return schedule_.allocations.size() + *group;
  }

  [[nodiscard]] Address address_of(const Use& use) const {
    const LiveBuffer<B>& buffer = buffers_[schedule_.allocations[use.allocation].index];
    return buffer.range().base + static_cast<std::uint64_t>(use.offset);
  }

  /// None for a buffer in memory of unknown bounds.
  [[nodiscard]] std::optional<std::uint32_t> place_of(const Use& use) const {
    const Allocation& allocation = schedule_.allocations[use.allocation];
    if (allocation.source != Source::buffer) return use.allocation;
    const LiveBuffer<B>& buffer = buffers_[allocation.index];
    return place_at(is_split(buffer) ? address_of(use) : buffer.range().base);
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

  void add(Footprint& footprint, std::uint32_t node, std::uint32_t place, Effect effect) const {
    const bool writes = effect_on(place, effect) != Effect::read;
    intern(writes ? footprint.written : footprint.read, place);
    const KernelOp* op = kernel_op(schedule_.graph.nodes[node]);
    if (op != nullptr && reaches_[op->kernel].follows_tables)
      footprint.unbounded |= !holds_only_data(place);
    if (group_of(place) != nullptr) {
      footprint.writes_buffer |= writes;
    } else if (is_read_only(place)) {
      footprint.reads_input = true;
      footprint.unbounded |= writes;  // a call may pass any other argument or buffer for it
    }
  }

  /// A pointer to the start of one tensor may be meant as the end of the one before.
  void add_buffers_at(Footprint& footprint, std::uint32_t node, Address address,
                      Effect effect) const {
    const bool is_exact = range_at(parts_, address).has_value();
    for (const Address each : {address, is_exact ? address : address - 1}) {
      if (const auto place = place_at(each)) add(footprint, node, *place, effect);
    }
  }

  void add_use(Footprint& footprint, const Use& use) const {
    const Allocation& allocation = schedule_.allocations[use.allocation];
    const std::optional<Effect> effect = effect_at(use.word, use.effect);
    if (is_value(allocation) || !effect) return;
    const std::optional<std::uint32_t> place = place_of(use);
    if (place) add(footprint, use.word.node, *place, *effect);
    if (allocation.source != Source::buffer) {
      // It may as well belong to a neighbour.
      footprint.unbounded |= static_cast<std::uint64_t>(use.offset) > allocation.bytes;
    } else if (!place) {
      footprint.unbounded = true;
    } else if (use.effect == Effect::unknown) {
      add_buffers_at(footprint, use.word.node, address_of(use), *effect);
    }
  }

  /// A pointer is no use if it leads to pinned memory, or if it is not aligned, as in a packed
  /// struct, or if it has a tag in its top bits.
  void add_other_words(Footprint& footprint, std::uint32_t number,
                       std::span<const Use> uses) const {
    const Node& node = schedule_.graph.nodes[number];
    const std::size_t bytes = traits_of(node).address_bytes;
    auto next = uses.begin();
    for (std::uint32_t at = 0; at + sizeof(Address) <= bytes; ++at) {
      if (next != uses.end() && next->word.offset < at + sizeof(Address)) {
        at = (next++)->word.offset + std::uint32_t{sizeof(Address)} - 1;
        continue;
      }
      const Address word = read_at(node.params, at);
      const std::optional<Effect> effect = effect_at({number, at}, Effect::unknown);
      if (word == 0 || !effect) continue;
      add_buffers_at(footprint, number, word & untagged, *effect);
      if (word <= untagged && !place_at(word) && B::locate(word).kind != MemoryKind::unknown)
        footprint.unbounded = true;
    }
  }

  const Schedule& schedule_;
  const Signature& signature_;
  const std::vector<LiveBuffer<B>>& buffers_;
  std::span<const KernelReach> reaches_;
  std::span<const Range> parts_;
  std::vector<Range> ranges_;  // of the groups, sorted
  std::vector<Group> groups_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
