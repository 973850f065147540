#pragma once

// Two captures show each plain pointer in every body. Only a replay shows one in another form, and
// that tells nothing of a body that the sample does not run.

#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/passes/rehearsal.hpp>
#include <reprise/detail/program/bodies.hpp>

#include <cstdint>
#include <optional>
#include <set>
#include <span>

namespace reprise::inline REPRISE_ABI::detail {

/// Whether a kernel has the address of a buffer where no relocation can be: unaligned, or with a
/// tag.
inline bool hides_buffer(const Node& node, const RangeSet& buffers) {
  for (std::size_t at = 0; at + sizeof(Address) <= node.params.size() && kernel_op(node) != nullptr;
       ++at) {
    const Address word = read_at(node.params, at);
    const bool is_plain = at % sizeof(Address) == 0 && word <= untagged;
    if (!is_plain && buffers.contains(at % sizeof(Address) == 0 ? word & untagged : word))
      return true;
  }
  return false;
}

/// Throws `CaptureError` for a kernel that may have a hidden pointer, and that no trial runs.
/// `plan` has the nodes of `first`.
template <Backend B>
void require_doubtful_bodies_run(const Trace& first, const Trace& second,
                                 std::span<const Link> links, std::span<const StrayBytes> strays,
                                 const Plan& plan, std::span<const Trial<B>> trials,
                                 const TrialGround<B>& ground) {
  if (!has_bodies(first.graph)) return;
  const Bodies bodies(first.graph);
  RangeSet buffers;
  for (const LiveBuffer<B>& buffer : ground.bindings.buffers) buffers.add(buffer.range());
  std::set<std::uint32_t> doubtful;
  for (std::uint32_t n = 0; n < first.graph.nodes.size(); ++n) {
    if (bodies[n].depth != 0 &&
        (is_unsteady(n, first, second, links) || hides_buffer(first.graph.nodes[n], buffers)))
      doubtful.insert(n);
  }
  // A word outside its region may belong to a neighbour that moved as far.
  for (const auto& [word, region] : links) {
    const Address value = read_at(first.graph.nodes[word.node].params, word.offset);
    if (bodies[word.node].depth != 0 && first.regions()[region].distance_to(value) != 0)
      doubtful.insert(word.node);
  }
  for (const StrayBytes& rehearsal : strays) {
    for (const StrayByte& stray : rehearsal) doubtful.insert(stray.node);
  }
  for (const Trial<B>& trial : trials) {
    if (!doubtful.empty())
      trial.step_through(plan, [&](std::uint32_t node) { doubtful.erase(node); });
  }
  if (doubtful.empty()) return;
  throw CaptureError(
      describe_node(first.graph, *doubtful.begin(), ground.bindings) +
      " may get a pointer that is packed, tagged or outside its tensor, or other numbers at each "
      "run, and lies in a body that the sample does not run; give the inputs a sample that runs "
      "it");
}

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
