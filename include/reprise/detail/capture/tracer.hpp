#pragma once

#include <reprise/detail/base/clear_stack.hpp>
#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/capture/capture_scope.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/pinned_decoys.hpp>
#include <reprise/detail/capture/record.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/passes/rehearsal.hpp>
#include <reprise/detail/passes/trace.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/sample_values.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A trace, and the memory of its regions, which keeps their addresses taken.
template <Backend B>
struct LiveTrace : Trace {
  std::vector<View<B>> memory;  ///< For each region but the generator's two, which come last.
  std::vector<DType> output_types;
  std::shared_ptr<void> graph_owner;
  std::vector<StorageUse<B>> outside;     ///< The uses of tensors that the function did not make.
  std::set<std::uint32_t> in_host_data;   ///< The regions that data made on the host points to.
  bool keeps_tensors = false;             ///< Some that it did make have outlived it.
  std::vector<KernelHandle> kernels;      ///< What its nodes' numbers mean, until it is taken in.
  std::vector<std::uint32_t> statements;  ///< The counts of its own loops and branches, by depth.
  /// The work in its bodies, even in one that a failure left open.
  std::vector<std::pair<decltype(Node::op), KernelHandle>> body_work;
  Ending ending = Ending::returned;
  std::exception_ptr failure;  ///< Why calls cannot replay it.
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
    // No later stream may get its handle, and with it what the function keeps for this one.
    bindings.hold(origin_->shared_from_this());
    const auto largest = largest_sizes(signature);
    auto& allocator = Context<B>::of(request.device).allocator();
    for (std::size_t set = 0; set < inputs_.size(); ++set) {
      for (const Parameter& input : signature.inputs) {
        const std::size_t bytes = View<B>::bytes_in(input_shape(input, largest), input.dtype);
        inputs_[set].push_back(allocator.allocate_with_parity(bytes + region_gap, home, set));
        in_inputs_.add(inputs_[set].back()->range());
      }
    }
  }

  /// The stream that the function runs on, eagerly too, since it may keep something for each
  /// stream.
  [[nodiscard]] const typename StreamState<B>::Ptr& stream() const noexcept { return origin_; }

  /// Captures on one of two sets of addresses. While the result of one lives, the other's
  /// temporaries are elsewhere too. Nothing is learnt from it, and its scratch is what the graph
  /// allocates. It may have a `failure`.
  ///
  /// The sets differ in parity, and so in the second byte of every address. A short scalar that
  /// lies over the low bytes of a stale pointer therefore does not move with the pointer's region.
  LiveTrace<B> attempt(Sizes sizes, std::size_t set, bool relaxed = false,
                       std::optional<Rehearsal> rehearsal = {}) {
    // No address, size or float looks like these.
    const Draw draw{0x5EED'C0DE'0000'0000 + (set << 24), 0x7EED'C0DE'0000'0000 + (set << 40)};
    LiveTrace<B> trace;
    auto [capture, ending, failure] = record<B>(origin_, relaxed, [&] {
      CaptureScope<B> scope(*origin_, home_, constants_, decoys_, marked_ ? &*marked_ : nullptr,
                            set, draw, rehearsal);
      const auto take_notes = [&] {
        trace.keeps_tensors = scope.has_live_temporaries();
        for (const auto& temporary : scope.temporaries())
          add_region(trace, temporary.region, temporary.memory);
        trace.outside = scope.take_outside();
        trace.draws = scope.draws();
        trace.statements = scope.statements();
      };
      on_failure([&] { call_function(sizes, set, scope, trace); }, take_notes);
      take_notes();
      for (const std::string& why : scope.unsavable_because()) bindings_.refuse_saving(why);
      trace.failure = mistake_in(scope);
    });
    trace.ending = ending;
    if (!trace.failure) trace.failure = failure;
    trace.add_region({Source::seed, 0, {draw.seed, 0}});
    trace.add_region({Source::draw, 0, {draw.offset, trace.draws}});
    trace.graph_owner = std::move(capture.owner);
    trace.graph = std::move(capture.graph);
    trace.kernels = std::move(capture.kernels);
    trace.scratch = merged(std::move(capture.allocations));
    if (!rehearsal && has_bodies(trace.graph)) enclose_bodies(trace);
    return trace;
  }

  /// As `attempt`, but it throws the failure.
  LiveTrace<B> capture(Sizes sizes, std::size_t set) {
    LiveTrace<B> trace = attempt(sizes, set);
    if (trace.failure) std::rethrow_exception(trace.failure);
    return trace;
  }

  /// Takes in the kernels and the tensors that a capture uses.
  LiveTrace<B> take_in(LiveTrace<B> trace) {
    renumber_kernels(trace);
    fixed_.custody().require_present();
    const std::vector<Range> allocated = trace.scratch;
    trace.parameters = &fixed_.parameters();
    trace.scratch = fixed_.movable_scratch(allocated);
    std::erase_if(trace.outside, [&](const StorageUse<B>& use) { return moves(trace, use); });
    for (const StorageUse<B>& use : trace.outside) {
      for (const Address word : constants_.addresses_in(use.storage->range().base)) {
        if (const auto region = trace.region_at(word)) trace.in_host_data.insert(*region);
      }
    }
    fixed_.note_uses(std::exchange(trace.outside, {}));
    fixed_.note_kernels();
    fixed_.follow_pointers([&](Address at) { return is_transient(trace, at); });
    // Scratch that a stored pointer leads to has become a buffer.
    trace.scratch = fixed_.movable_scratch(allocated);
    return trace;
  }

  /// Throws `CaptureError` if any work depends on how often a body is called. See rehearsal.hpp.
  /// Returns the stray bytes of each rehearsal that had any.
  std::vector<StrayBytes> rehearse(Sizes sizes, const LiveTrace<B>& first, const Trace& second,
                                   std::span<const Link> links, bool at_length) {
    const auto padded = [&](std::uint32_t kernel) {
      return B::Graphs::padded_parameters(bindings_.kernels[kernel]);
    };
    std::vector<StrayBytes> strays;
    for (const Rehearsal& rehearsal : rehearsals_for(first, first.statements, at_length)) {
      LiveTrace<B> rehearsed;
      try {
        rehearsed = attempt(sizes, 0, false, rehearsal);
        if (rehearsed.failure) std::rethrow_exception(rehearsed.failure);
      } catch (const OutOfMemory&) {
        throw;
      } catch (const std::exception& error) {
        std::throw_with_nested(
            changes_the_host(text("the function fails with \"", error.what(), '"')));
      }
      renumber_kernels(rehearsed);
      RehearsalCheck check(first, second, links, rehearsed, padded, &B::Graphs::is_dead_address);
      if (const auto node = check.departure())
        throw changes_the_host("the work differs at " +
                               describe_node(first.graph, *node, bindings_));
      if (!check.strays().empty()) strays.push_back(check.strays());
    }
    return strays;
  }

  /// The memory of the inputs in one set.
  [[nodiscard]] std::vector<View<B>> inputs_at(Sizes sizes, std::size_t set = 0) const {
    std::vector<View<B>> views;
    for (const Parameter& input : signature_.inputs)
      views.push_back(
          View<B>::over(inputs_[set][views.size()], input_shape(input, sizes), input.dtype));
    return views;
  }

  /// From now on, captures use marked memory. Inputs hold ones, which are safe as indices.
  void start_marking() {
    marked_.emplace(home_);
    for_each_input([&](const View<B>& input) { input.fill(one_of(input.dtype), home_); });
    B::synchronize(home_.handle());
  }

  /// Call this once a shape's traces are gone. Returns whether it is time to check the marks.
  bool next_shape() { return marked_ && marked_->next_shape(); }

  [[nodiscard]] bool is_marking() const noexcept { return marked_.has_value(); }

  /// Ends any marking. Throws `CaptureError` if anything has changed during captures.
  void require_no_escape() {
    StreamRegistry<B>::synchronize_device(request_.device);
    if (!stop_marking())
      throw CaptureError(text("memory was written while the function was being captured. ",
                              capture_mistake::escaped));
    fixed_.custody().check_captures();
  }

  /// Throws `CaptureError` if the function writes from the host to pinned memory of the graph's.
  void require_no_host_write(Sizes sizes) {
    if (decoys_.is_written_by([&] { attempt(sizes, 0); }, fixed_.custody().pinned()))
      Custody<B>::refuse_host_write();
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

  /// Takes in the fixed memory that a trace points straight into. A word just outside a region may
  /// yet turn out to be a link, so this leaves all that is in the allocator's memory.
  void find_memory(const LiveTrace<B>& trace) {
    auto& allocator = Context<B>::of(request_.device).allocator();
    link_fixed(trace, {}, fixed_, bindings_, [&](Address at) {
      return is_transient(trace, at) || allocator.find(at).has_value();
    });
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
  /// What is wrong with a function that has returned, if anything.
  static std::exception_ptr mistake_in(CaptureScope<B>& scope) try {
    if (scope.has_body_thrown()) {
      throw CaptureError(
          "the function caught an exception from a body of while_loop or if_else, but a capture "
          "calls every body, and no call could throw; let it pass, or do not throw it");
    }
    scope.events().require_joined();
    if (!scope.has_live_temporaries()) return nullptr;
    throw CaptureError(
        "the function keeps a tensor that it made, which no call could update; return it, or "
        "make it outside, declare it as state and write to it in place");
  } catch (const CaptureError&) {
    return std::current_exception();
  }

  /// Puts a capture's bodies in the form that graphs have. One that a failure left open is dropped.
  static void enclose_bodies(LiveTrace<B>& trace) {
    Graph& graph = trace.graph;
    const Bodies captured(graph);
    if (!trace.failure && !captured.fault().empty()) throw CaptureError(captured.fault());
    std::uint32_t depth = 0;
    for (Node node : graph.nodes) {
      const ControlOp* marker = control_op(node);
      KernelOp* op = kernel_op(node);
      const KernelHandle kernel =
          op != nullptr ? trace.kernels[std::exchange(op->kernel, 0)] : nullptr;
      if (depth != 0) trace.body_work.emplace_back(node.op, kernel);
      if (marker != nullptr && marker->kind != Control::otherwise)
        marker->kind == Control::loop || marker->kind == Control::branch ? ++depth : --depth;
    }
    if (const std::optional<std::uint32_t> whole = captured.whole()) {
      graph.nodes.resize(*whole);
      std::erase_if(graph.edges, [&](const Edge& edge) { return edge.to >= *whole; });
    }
    graph.edges = enclosed_edges(graph, Bodies(graph));
  }

  void renumber_kernels(LiveTrace<B>& trace) {
    std::vector<std::optional<std::uint32_t>> numbers(trace.kernels.size());
    for (Node& node : trace.graph.nodes) {
      KernelOp* op = kernel_op(node);
      if (op == nullptr) continue;
      std::optional<std::uint32_t>& number = numbers[op->kernel];
      if (!number) number = number_of(trace.kernels[op->kernel]);
      op->kernel = *number;
    }
  }

  /// A kernel's place in the bindings. cuDNN loads the same code again for each shape, and those
  /// shapes can share a variant, and a file one cubin, only if the copies count as one kernel.
  std::uint32_t number_of(KernelHandle kernel) {
    std::vector<KernelHandle>& known = bindings_.kernels;
    if (std::ranges::find(known, kernel) != known.end()) return intern(known, kernel);
    return intern(known, B::Graphs::find_twin(known, kernel).value_or(kernel));
  }

  /// Returns whether all marks were intact. The device must be idle.
  bool stop_marking() {
    if (!marked_) return true;
    bool intact = marked_->check();
    marked_.reset();
    for_each_input([&](const View<B>& input) {
      intact = intact && holds_only(input, one_of(input.dtype), home_);
    });
    return intact;
  }

  static void add_region(LiveTrace<B>& trace, const Region& region, const StorageRef<B>& memory) {
    trace.add_region(region);
    trace.memory.push_back(part(memory, memory->range()));
  }

  /// Whether a tensor from outside is an input, or a borrow of memory that is elsewhere in each
  /// call. Throws if the function writes to an input that it may not.
  [[nodiscard]] bool moves(const Trace& trace, const StorageUse<B>& use) const {
    const Address base = use.storage->range().base;
    if (!trace.touches_region(base)) return trace.scratch_at(base).has_value();
    if (use.touch.access != Access::definite_write) return true;
    if (const auto i = trace.region_at(base); i && trace.regions()[*i].source == Source::input)
      require_in_place(signature_.inputs[trace.regions()[*i].index]);
    return true;
  }

  /// Whether an address is in memory that no call will use.
  [[nodiscard]] bool is_transient(const Trace& trace, Address address) const {
    return in_inputs_.contains(address) || trace.touches_region(address);
  }

  template <class Visit>
  void for_each_input(Visit visit) const {
    for (std::size_t set = 0; set < inputs_.size(); ++set) {
      for (const View<B>& input : inputs_at(largest_sizes(signature_), set)) visit(input);
    }
  }

  void call_function(Sizes sizes, std::size_t set, CaptureScope<B>& scope, LiveTrace<B>& trace) {
    const std::vector<View<B>> inputs = arguments(sizes, set, trace);
    clear_stack();
    for (const View<B>& result : request_.function(inputs)) {
      trace.outputs.push_back(result.shape);
      trace.output_types.push_back(result.dtype);
      scope.make_output(result, static_cast<std::uint32_t>(trace.outputs.size() - 1));
    }
    scope.join_if_rehearsing();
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
  PinnedDecoys<B> decoys_;
  std::array<std::vector<StorageRef<B>>, 2> inputs_;  // at their largest
  RangeSet in_inputs_;
  std::optional<MarkedMemory<B>> marked_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
