#pragma once

#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/runtime/instance.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Runs a plan's nodes one after another, with the host reading each flag, so that it can stop at
/// any.
template <Backend B>
class Stepper {
 public:
  Stepper(Plan plan, std::size_t inputs, const Bindings<B>& bindings, const CallValues& values,
          StreamState<B>& stream)
      : bindings_(bindings), stream_(stream) {
    plan.tuning.reset();
    graph_ = Instance<B>(std::move(plan), inputs, bindings).graph_for(values);
  }

  /// Calls `before(node)` each time that a node is about to be queued.
  template <class Before>
  void run(Before before) {
    std::vector<std::uint32_t> order(graph_.nodes.size());
    std::iota(order.begin(), order.end(), 0U);
    follow_bodies(
        graph_, Bodies(graph_), order, [this](std::uint32_t marker) { return holds(marker); },
        [&](std::uint32_t node) {
          before(node);
          if (control_op(graph_.nodes[node]) != nullptr) return catch_up();
          if (first_ == end_) first_ = node;
          end_ = node + 1;
        });
    catch_up();
  }

  /// Queues the nodes that have been passed so far.
  void catch_up() {
    if (first_ == end_) return;
    auto known = stretches_.find({first_, end_});
    if (known == stretches_.end()) {
      Plan stretch{Graph{{graph_.nodes.begin() + first_, graph_.nodes.begin() + end_}, {}}, {}, {}};
      for (std::uint32_t node = 1; node < end_ - first_; ++node)
        stretch.graph.edges.push_back({node - 1, node});
      known = stretches_.try_emplace({first_, end_}, std::move(stretch), 0, bindings_).first;
    }
    known->second.launch(CallValues(0), stream_);
    first_ = end_;
  }

 private:
  [[nodiscard]] bool holds(std::uint32_t marker) const {
    std::byte flag{};
    B::download(&flag, pointer_to(read_at(graph_.nodes[marker].params, 0)), 1, stream_.handle());
    return flag != std::byte{0};
  }

  const Bindings<B>& bindings_;
  StreamState<B>& stream_;
  Graph graph_;  // with its addresses
  std::map<std::pair<std::uint32_t, std::uint32_t>, Instance<B>> stretches_;
  std::uint32_t first_ = 0, end_ = 0;  // of the nodes that are not queued yet
};

}  // namespace reprise::inline REPRISE_ABI::detail
