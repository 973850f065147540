#pragma once

#include <reprise/detail/capture/capture_scope.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/planner.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/graph_order.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// A trace, and the memory of its regions, which keeps their addresses taken.
template <Backend B>
struct LiveTrace : Trace {
  std::vector<StorageRef<B>> memory;  ///< For each region; none for the generator's.
  std::vector<DType> output_types;
  std::shared_ptr<void> graph_owner;
};

/// Captures the function, and turns its traces into plans.
template <Backend B>
class Tracer {
 public:
  using Sizes = std::span<const std::int64_t>;

  Tracer(const Request<B>& request, const Signature& signature, Bindings<B>& bindings,
         FixedMemory<B>& fixed, StreamState<B>& home)
      : request_(request),
        signature_(signature),
        bindings_(bindings),
        fixed_(fixed),
        home_(home),
        origin_(Streams<B>::create(request.device, 0)),
        constants_(home) {
    const auto largest = largest_sizes(signature);
    auto& allocator = Context<B>::of(request.device).allocator();
    for (auto& inputs : inputs_) {
      for (const Parameter& input : signature.inputs) {
        const std::size_t bytes = View<B>::bytes_in(input_shape(input, largest), input.dtype);
        inputs.push_back(allocator.allocate(bytes + region_gap, home));
      }
    }
  }

  /// Captures on one of two sets of addresses. While the result of one lives, the other's
  /// temporaries are elsewhere too.
  LiveTrace<B> trace(Sizes sizes, std::size_t set) {
    // No address, size or float looks like these.
    const Draw draw{0x5EED'C0DE'0000'0000 + (set << 24), 0x7EED'C0DE'0000'0000 + (set << 40)};
    LiveTrace<B> trace;
    std::vector<Held<B>> outside;
    Capture capture = record([&] {
      CaptureScope<B> scope(*origin_, home_, constants_, draw);
      std::vector<View<B>> results = request_.function(arguments(sizes, set, trace));
      for (View<B>& result : results) {
        trace.outputs.push_back(result.shape);
        trace.output_types.push_back(result.dtype);
        scope.make_output(result, static_cast<std::uint32_t>(trace.outputs.size() - 1));
      }
      results.clear();
      for (auto& [storage, region] : scope.take_temporaries())
        add_region(trace, region, std::move(storage));
      outside = scope.take_outside();
      for (const std::string& why : scope.obstacles()) bindings_.refuse_saving(why);
      trace.draws = scope.draws();
    });
    add_region(trace, {Source::seed, 0, {draw.seed, 0}}, {});
    add_region(trace, {Source::draw, 0, {draw.offset, trace.draws}}, {});

    trace.graph_owner = std::move(capture.owner);
    trace.graph = std::move(capture.graph);
    for (Node& node : trace.graph.nodes) {
      auto* op = std::get_if<KernelOp>(&node.op);
      if (op != nullptr) op->kernel = intern(bindings_.kernels, capture.kernels[op->kernel]);
    }
    trace.work_areas = fixed_.work_areas(capture.allocations);
    fixed_.note_borrows(outside);
    for (const Held<B>& used : outside) {
      const Address base = used.storage->range().base;
      if (!trace.in_region(base) && !trace.work_area_at(base)) {
        fixed_.note_use(used);
      } else if (used.access == Access::store) {  // inputs, and borrows of what moves
        for (const Region& region : trace.regions) {
          if (region.source != Source::input || !region.range.contains(base)) continue;
          require_in_place(signature_.inputs[region.index]);
        }
      }
    }
    fixed_.follow_pointers([&](Address at) { return is_ours(at) || trace.in_region(at); });
    trace.work_areas = fixed_.work_areas(std::move(capture.allocations));  // a pointer may fix one
    return trace;
  }

  /// Host data that holds addresses is another constant in each capture, and may lie as far from
  /// the first as some region does from its twin.
  [[nodiscard]] std::vector<Link> links_between(const Trace& first, const Trace& second) const {
    std::vector<Link> links = find_links(first, second);
    std::erase_if(links, [&](const Link& link) {
      const Node& node = first.graph.nodes[link.word.node];
      return std::holds_alternative<CopyOp>(node.op) &&
             constants_.has(read_at(node.params, link.word.offset));
    });
    return links;
  }

  /// `other` is the second capture, if there was one: padding may point into its regions too.
  Plan plan(const LiveTrace<B>& trace, std::span<const Link> links, const Trace* other = nullptr) {
    if (note_host_nodes(trace.graph, bindings_)) bindings_.hold(trace.graph_owner);
    return plan_trace(trace, links, fixed_, bindings_, [&](Address at) {
      return is_ours(at) || trace.in_region(at) || (other != nullptr && other->in_region(at));
    });
  }

 private:
  static void add_region(LiveTrace<B>& trace, const Region& region, StorageRef<B> memory) {
    trace.regions.push_back(region);
    trace.memory.push_back(std::move(memory));
  }

  /// Whatever `work` throws, it leaves no stream capturing.
  template <class Work>
  Capture record(Work work) {
    const OnStream<B> on(origin_);
    const auto undisturbed = Streams<B>::hold_off_synchronizing();
    B::Graphs::begin_capture(origin_->handle());
    try {
      work();
    } catch (const CudaError&) {
      B::Graphs::end_capture(
          origin_->handle());  // if the capture is broken, that is the better report
      throw;
    } catch (...) {
      try {
        B::Graphs::end_capture(origin_->handle());
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the function's exception came first
      }
      throw;
    }
    return B::Graphs::end_capture(origin_->handle());
  }

  /// A scalar is a temporary that the graph's first nodes fill, 4 bytes at most in each.
  std::vector<View<B>> arguments(Sizes sizes, std::size_t set, LiveTrace<B>& trace) {
    std::vector<View<B>> views;
    for (std::uint32_t i = 0; i < signature_.inputs.size(); ++i) {
      const Parameter& input = signature_.inputs[i];
      if (!input.scalar) {
        views.push_back(View<B>::over(inputs_[set][i], input_shape(input, sizes), input.dtype));
        add_region(trace, {Source::input, i, views.back().range()}, inputs_[set][i]);
        continue;
      }
      views.push_back(View<B>::allocate({}, input.dtype, *origin_));
      const auto bytes = static_cast<std::uint32_t>(size_of(input.dtype));
      for (std::uint32_t at = 0; at < bytes; at += 4) {
        B::fill(views.back().data + at, 0, {std::min(bytes, 4U), 1}, origin_->handle());
        const auto node = static_cast<std::uint32_t>(trace.scalars.size());
        trace.scalars.push_back({node, 8, at == 0 ? Source::input : Source::scalar_high, i});
      }
    }
    return views;
  }

  [[nodiscard]] bool is_ours(Address address) const {
    const auto holds = [&](const StorageRef<B>& storage) {
      return storage->range().contains(address);
    };
    return std::ranges::any_of(inputs_[0], holds) || std::ranges::any_of(inputs_[1], holds);
  }

  const Request<B>& request_;
  const Signature& signature_;
  Bindings<B>& bindings_;
  FixedMemory<B>& fixed_;
  StreamState<B>& home_;
  typename StreamState<B>::Ptr origin_;
  Constants<B> constants_;
  std::array<std::vector<StorageRef<B>>, 2> inputs_;  // at their largest
};

}  // namespace reprise::detail
