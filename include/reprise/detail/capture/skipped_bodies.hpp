#pragma once

// Two captures show each plain pointer in every body. Only a replay shows one in another form, or a
// write to an input or a weight, and it tells nothing of a body that the sample does not run. There
// the kernel's machine code must settle any doubt.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/passes/rehearsal.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/schedule.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class SkippedBodies {
 public:
  explicit SkippedBodies(const TrialGround<B>& ground) : ground_(ground) {}

  /// Throws `CaptureError` for a node that only a run could clear, and that no trial runs.
  /// `schedule` and `plan` have the nodes of `first`.
  void require_harmless(const Trace& first, const Trace& second, std::span<const Link> links,
                        std::span<const StrayBytes> strays, const Schedule& schedule,
                        const Plan& plan, std::span<const Trial<B>> trials) {
    if (!has_bodies(first.graph)) return;
    const Bodies bodies(first.graph);
    Doubts doubts;
    add_writes(doubts, schedule, bodies);
    add_hidden_pointers(doubts, first, second, links, bodies);
    for (const StrayBytes& rehearsal : strays) {
      for (const StrayByte& stray : rehearsal) {
        if (matters(first.graph.nodes[stray.node], {stray.offset, 1}))
          doubts.emplace(stray.node, odd_parameters);
      }
    }
    for (const Trial<B>& trial : trials) {
      if (!doubts.empty())
        trial.step_through(plan, [&](std::uint32_t node) { doubts.erase(node); });
    }
    if (doubts.empty()) return;
    const auto& [node, doubt] = *doubts.begin();
    throw CaptureError(text(describe_node(first.graph, node, ground_.bindings), ' ', doubt,
                            ", and lies in a body that the sample does not run; give the inputs a "
                            "sample that runs it"));
  }

 private:
  using Doubts = std::map<std::uint32_t, std::string>;  // by node

  static constexpr const char* odd_parameters =
      "may get a pointer that is packed, tagged or outside its tensor, or other numbers at each "
      "run";

  void add_writes(Doubts& doubts, const Schedule& schedule, const Bodies& bodies) {
    for (const Use& use : schedule.uses) {
      if (bodies[use.word.node].depth == 0) continue;
      const Allocation& target = schedule.allocations[use.allocation];
      const auto doubt = [&](const auto&... what) {
        if (writes(schedule.graph.nodes[use.word.node], use))
          doubts.emplace(use.word.node, text("may write to ", what...));
      };
      if (target.source == Source::buffer) {
        const LiveBuffer<B>& buffer = ground_.bindings.buffers[target.index];
        if (buffer.role == Role::weight) doubt(buffer.label(), ", which is not declared as state");
      } else if (target.source == Source::input) {
        const Parameter& input = ground_.signature.inputs[target.index];
        if (!input.in_place && !input.scalar)
          doubt("the input '", input.name, "', which is not declared in_place");
      }
    }
  }

  void add_hidden_pointers(Doubts& doubts, const Trace& first, const Trace& second,
                           std::span<const Link> links, const Bodies& bodies) {
    RangeSet buffers;
    for (const LiveBuffer<B>& buffer : ground_.bindings.buffers) buffers.add(buffer.range());
    for (std::uint32_t n = 0; n < first.graph.nodes.size(); ++n) {
      const Node& node = first.graph.nodes[n];
      const auto may_matter = [&](std::uint32_t offset) { return matters(node, {offset, 1}); };
      if (bodies[n].depth != 0 &&
          (is_unsteady(n, first, second, links, may_matter) || hides_buffer(node, buffers)))
        doubts.emplace(n, odd_parameters);
    }
    // A word outside its region may belong to a neighbour that moved as far.
    for (const auto& [word, region] : links) {
      const Node& node = first.graph.nodes[word.node];
      if (bodies[word.node].depth != 0 &&
          first.regions()[region].distance_to(read_at(node.params, word.offset)) != 0 &&
          matters(node, {word.offset, sizeof(Address)}))
        doubts.emplace(word.node, odd_parameters);
    }
  }

  /// Whether a kernel has the address of a buffer where no relocation can be: unaligned, or with a
  /// tag.
  bool hides_buffer(const Node& node, const RangeSet& buffers) {
    if (kernel_op(node) == nullptr) return false;
    for (std::size_t at = 0; at + sizeof(Address) <= node.params.size(); ++at) {
      const Address word = read_at(node.params, at);
      const bool is_aligned = at % sizeof(Address) == 0;
      if ((!is_aligned || word > untagged) &&
          buffers.contains(is_aligned ? word & untagged : word) && matters(node, {at, 1}))
        return true;
    }
    return false;
  }

  /// False for bytes of a kernel's parameters that are a dead address, or that its code is known
  /// not to read, such as padding.
  bool matters(const Node& node, Range bytes) {
    const KernelOp* op = kernel_op(node);
    if (op == nullptr) return true;
    const std::size_t word = bytes.base / sizeof(Address) * sizeof(Address);
    if (word + sizeof(Address) <= node.params.size() &&
        B::Graphs::is_dead_address(read_at(node.params, word)))
      return false;
    const std::vector<bool>& read = reach_of(*op).read_bytes;
    for (Address at = bytes.base; at < bytes.end(); ++at) {
      if (at >= read.size() || read[at]) return true;
    }
    return false;
  }

  /// False for a kernel whose code is not known.
  bool writes(const Node& node, const Use& use) {
    const KernelOp* op = kernel_op(node);
    if (op == nullptr) return use.effect == Effect::write;
    const std::vector<bool>& written = reach_of(*op).written;
    const std::size_t word = use.word.offset / sizeof(Address);
    return word < written.size() && written[word];
  }

  const KernelReach& reach_of(const KernelOp& op) {
    const auto [known, is_new] = reaches_.try_emplace(op.kernel);
    if (is_new) known->second = read_code(ground_.bindings.kernels[op.kernel]);
    return known->second;
  }

  static KernelReach read_code(KernelHandle kernel) try {
    return B::Graphs::reach_of(std::span(&kernel, 1), false).front();
  } catch (const CaptureError&) {
    return {};  // no recorder has seen it
  }

  const TrialGround<B>& ground_;
  std::map<std::uint32_t, KernelReach> reaches_;  // by kernel
};

/// Throws `CaptureError` if the bytes that differed in a rehearsal change a result.
template <Backend B, class MismatchOf>
void require_only_padding(std::span<const StrayBytes> strays, const Plan& plan,
                          const Bindings<B>& bindings, const MismatchOf& mismatch_of) {
  for (const StrayBytes& rehearsal : strays) {
    const std::optional<Plan> changed = with_stray_bytes(plan, rehearsal);
    if (!changed || mismatch_of(*changed, bindings))
      throw changes_the_host("the work differs at " +
                             describe_node(plan.graph, rehearsal.front().node, bindings));
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
