#pragma once

#include <reprise/detail/capture/capture_scope.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/shapes.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// A trace, and the memory of its regions, which keeps their addresses taken.
template <Backend B>
struct LiveTrace : Trace {
  std::vector<View<B>> memory;  ///< For each region but the generator's two, which come last.
  std::vector<DType> output_types;
  std::shared_ptr<void> graph_owner;
};

/// Captures the function, and turns its traces into schedules.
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
        origin_(StreamRegistry<B>::create(request.device, 0)),
        constants_(home) {
    const auto largest = largest_sizes(signature);
    auto& allocator = Context<B>::of(request.device).allocator();
    for (auto& inputs : inputs_) {
      for (const Parameter& input : signature.inputs) {
        const std::size_t bytes = View<B>::bytes_in(input_shape(input, largest), input.dtype);
        inputs.push_back(allocator.allocate(bytes + region_gap, home));
        in_inputs_.add(inputs.back()->range());
      }
    }
  }

  /// Captures on one of two sets of addresses. While the result of one lives, the other's
  /// temporaries are elsewhere too.
  LiveTrace<B> trace(Sizes sizes, std::size_t set) {
    // No address, size or float looks like these.
    const Draw draw{0x5EED'C0DE'0000'0000 + (set << 24), 0x7EED'C0DE'0000'0000 + (set << 40)};
    LiveTrace<B> trace;
    std::vector<StorageUse<B>> outside;
    Capture capture = record([&] {
      CaptureScope<B> scope(*origin_, home_, constants_, draw);
      std::vector<View<B>> results = request_.function(arguments(sizes, set, trace));
      for (View<B>& result : results) {
        trace.outputs.push_back(result.shape);
        trace.output_types.push_back(result.dtype);
        scope.make_output(result, static_cast<std::uint32_t>(trace.outputs.size() - 1));
      }
      results.clear();
      for (const auto& temporary : scope.take_temporaries())
        add_region(trace, temporary.region, temporary.memory);
      outside = scope.take_outside();
      for (const std::string& why : scope.unsavable_because()) bindings_.refuse_saving(why);
      trace.draws = scope.draws();
    });
    trace.add_region({Source::seed, 0, {draw.seed, 0}});
    trace.add_region({Source::draw, 0, {draw.offset, trace.draws}});

    trace.graph_owner = std::move(capture.owner);
    trace.graph = std::move(capture.graph);
    for (Node& node : trace.graph.nodes) {
      KernelOp* op = kernel_op(node);
      if (op != nullptr) op->kernel = intern(bindings_.kernels, capture.kernels[op->kernel]);
    }
    trace.scratch = fixed_.movable_scratch(capture.allocations);
    std::erase_if(outside, [&](const StorageUse<B>& use) { return moves(trace, use); });
    fixed_.note_uses(outside);
    fixed_.follow_pointers([&](Address at) { return is_transient(trace, at); });
    // Scratch that a stored pointer leads to has become a buffer.
    trace.scratch = fixed_.movable_scratch(std::move(capture.allocations));
    return trace;
  }

  /// Host data that holds addresses is another constant in each capture, and may lie as far from
  /// the first as some region does from its twin. The copy from it is no link.
  [[nodiscard]] std::vector<Link> links_between(const Trace& first, const Trace& second) const {
    std::vector<Link> links = find_links(first, second);
    std::erase_if(links, [&](const Link& each) {
      const Node& node = first.graph.nodes[each.word.node];
      return traits_of(node).effect_at(each.word.offset) == Effect::read &&
             constants_.has(read_at(node.params, each.word.offset));
    });
    return links;
  }

  /// `other` is the second capture, if there was one: padding may point into its regions too.
  Schedule schedule(const LiveTrace<B>& trace, std::span<const Link> links,
                    const Trace* other = nullptr) {
    if (note_host_nodes(trace.graph, bindings_)) bindings_.hold(trace.graph_owner);
    return link_fixed(trace, links, fixed_, bindings_, [&](Address at) {
      return is_transient(trace, at) || (other != nullptr && other->touches_region(at));
    });
  }

 private:
  static void add_region(LiveTrace<B>& trace, const Region& region, const StorageRef<B>& memory) {
    trace.add_region(region);
    trace.memory.push_back(part(memory, memory->range()));
  }

  /// Whether a tensor from outside is an input, or a borrow of memory that is elsewhere in each
  /// call. Throws if the function writes to an input that it may not.
  [[nodiscard]] bool moves(const Trace& trace, const StorageUse<B>& use) const {
    const Address base = use.storage->range().base;
    if (!trace.touches_region(base)) return trace.scratch_at(base).has_value();
    if (use.access != Access::definite_write) return true;
    if (const auto i = trace.region_at(base); i && trace.regions()[*i].source == Source::input)
      require_in_place(signature_.inputs[trace.regions()[*i].index]);
    return true;
  }

  /// Whether an address is in memory that no call will use.
  [[nodiscard]] bool is_transient(const Trace& trace, Address address) const {
    return in_inputs_.contains(address) || trace.touches_region(address);
  }

  /// Whatever `work` throws, it leaves no stream capturing.
  template <class Work>
  Capture record(Work work) {
    const OnStream<B> on(origin_);
    const auto undisturbed = StreamRegistry<B>::hold_off_synchronizing();
    B::Graphs::begin_capture(origin_->handle());
    const auto end = [&] { return B::Graphs::end_capture(origin_->handle()); };
    try {
      work();
    } catch (const CudaError&) {
      end();  // if the capture is broken, that is the better report
      throw;
    } catch (...) {
      try {
        end();
      } catch (const Error&) {
        // The function's exception came first.
      }
      throw;
    }
    return end();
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
        trace.scalars.push_back(
            {node, fill_value_offset, at == 0 ? Source::input : Source::scalar_high, i});
      }
    }
    return views;
  }

  const Request<B>& request_;
  const Signature& signature_;
  Bindings<B>& bindings_;
  FixedMemory<B>& fixed_;
  StreamState<B>& home_;
  typename StreamState<B>::Ptr origin_;
  Constants<B> constants_;
  std::array<std::vector<StorageRef<B>>, 2> inputs_;  // at their largest
  RangeSet in_inputs_;
};

}  // namespace reprise::detail
