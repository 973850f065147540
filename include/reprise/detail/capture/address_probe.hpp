#pragma once

// Finds the places that hold addresses, through which a kernel can reach memory that its parameters
// do not name. A sample cannot show that a place never does, so its type counts too.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/capture/places.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/proof/addresses.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/memory_map.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/runtime/stepper.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Runs a schedule twice, with its arguments and temporaries in other places. It reads what each
/// kernel that indexes is given, just before that runs. A place holds an address if a word of it
/// is one, or if it differs between the runs, as an offset from one temporary to another does.
template <Backend B>
class AddressProbe {
 public:
  /// `temporaries` are from `number_temporaries(schedule)`.
  AddressProbe(const TrialGround<B>& ground, const Schedule& schedule,
               std::span<const Allocation> temporaries, const Places<B>& places,
               std::span<const Footprint> footprints)
      : ground_(ground),
        stream_(ground.backups.stream()),
        schedule_(schedule),
        temporaries_(temporaries),
        places_(places),
        footprints_(footprints) {}

  /// Runs on one trial's sample, and leaves state as it was.
  void run(const Trial<B>& trial) {
    Placement first = make_placement(trial, false);
    Placement second = make_placement(trial, true);
    run_on(first, trial);
    run_on(second, trial);
    for (auto [a, b] : {std::pair{&first, &second}, std::pair{&second, &first}}) {
      for (std::size_t i = 0; i < a->checksums.size();
           ++i) {  // the two may have taken different paths
        if (i >= b->checksums.size() || a->checksums[i] != b->checksums[i])
          holders_.insert(a->checksums[i].first);
      }
    }
  }

  /// Whether a node indexes, and is given a place where a run has found an address, or lies in a
  /// body that no run has come to.
  [[nodiscard]] bool may_follow_pointers(std::uint32_t node) const {
    const auto holds = [&](std::uint32_t place) { return holders_.contains(place); };
    return std::ranges::any_of(given_to_kernel(node), holds) ||
           (footprints_[node].indexes && !reached_.contains(node));
  }

 private:
  struct Placement {
    Arena layout;  ///< No two temporaries share memory.
    View<B> arena{};
    std::vector<View<B>> arguments{};
    std::vector<std::pair<std::uint32_t, std::uint32_t>> checksums{};  ///< Each after its place.
  };

  Placement make_placement(const Trial<B>& trial, bool backwards) const {
    const std::size_t count = temporaries_.size();
    Placement made{Arena{std::vector<std::uint64_t>(count)}};
    for (std::size_t n = 0; n < count; ++n) {
      const std::size_t i = backwards ? count - 1 - n : n;
      made.layout.place(i, {round_up(made.layout.bytes, device_alignment), temporaries_[i].bytes});
    }
    made.arena = View<B>::allocate({made.layout.bytes}, DType::uint8, stream_);
    made.arguments =
        allocate_arguments(ground_.signature, trial.sizes(), schedule_.outputs, stream_);
    return made;
  }

  [[nodiscard]] std::vector<std::uint32_t> given_to_kernel(std::uint32_t node) const {
    if (!footprints_[node].indexes) return {};
    std::vector<std::uint32_t> given = footprints_[node].read;
    given.insert(given.end(), footprints_[node].written.begin(), footprints_[node].written.end());
    return given;
  }

  void run_on(Placement& placement, const Trial<B>& trial) {
    const Plan plan = relocate(schedule_, placement.layout);
    const Replay<B> replay{plan,   ground_.bindings, placement.arguments, trial.values(),
                           Draw{}, poison,           placement.arena};
    trial.run_by(replay, [&](const CallValues& values) {
      Stepper<B> stepper(plan, trial.values().size(), ground_.bindings, values, stream_);
      std::set<std::uint32_t> seen;
      std::vector<std::uint32_t> visits(footprints_.size());
      stepper.run([&](std::uint32_t node) {
        // In a loop, the second turn shows what the first one leaves for it.
        if (!footprints_[node].indexes || visits[node] == 2) return;
        ++visits[node];
        reached_.insert(node);
        stepper.catch_up();
        for (const std::uint32_t place : given_to_kernel(node)) {
          if (seen.insert(place).second || !places_.is_read_only(place)) examine(place, placement);
        }
      });
      // The next call finds in state what this one leaves there.
      for (const std::uint32_t place : seen) {
        if (places_.group_of(place) != nullptr && !places_.is_read_only(place))
          examine(place, placement);
      }
    });
  }

  void examine(std::uint32_t place, Placement& placement) {
    for (const View<B>& view : memory_of(place, placement)) {
      std::uint32_t checksum = 0;
      for (const Range& piece : pieces_of(view.range())) {
        const Bytes bytes = contents_of(part(view.storage, piece), stream_);
        checksum = crc32c(bytes, checksum);
        for_each_address(bytes, piece.base, view.dtype, [&](std::size_t /*at*/, Address word) {
          if (B::locate(word).kind != MemoryKind::unknown) holders_.insert(place);
        });
      }
      placement.checksums.emplace_back(place, checksum);
    }
  }

  /// It leaves out the weights that `save` would not search for pointers either.
  [[nodiscard]] std::vector<View<B>> memory_of(std::uint32_t place,
                                               const Placement& placement) const {
    if (const auto* group = places_.group_of(place)) {
      if (group->buffers.empty())  // a part of scratch
        return {part(storage_at<B>(stream_.device(), group->range.base), group->range)};
      std::vector<View<B>> views;
      for (const std::uint32_t i : group->buffers) {
        const LiveBuffer<B>& buffer = ground_.bindings.buffers[i];
        if (!group->read_only || reading_of(buffer)) views.push_back(buffer.view);
      }
      return views;
    }
    const Allocation& own = schedule_.allocations[place];
    if (own.source == Source::arena)
      return {part(placement.arena, Range{placement.layout.offsets[own.index], own.bytes})};
    const std::size_t first = own.source == Source::input ? 0 : ground_.signature.inputs.size();
    return {placement.arguments[first + own.index]};
  }

  const TrialGround<B>& ground_;
  StreamState<B>& stream_;
  const Schedule& schedule_;
  std::span<const Allocation> temporaries_;
  const Places<B>& places_;
  std::span<const Footprint> footprints_;
  std::set<std::uint32_t> holders_;
  std::set<std::uint32_t> reached_;  // the nodes that index, and have run
};

}  // namespace reprise::inline REPRISE_ABI::detail
