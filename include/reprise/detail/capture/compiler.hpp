#pragma once

#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/output_tracker.hpp>
#include <reprise/detail/capture/proof.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/capture/tracer.hpp>
#include <reprise/detail/passes/copies.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/passes/relocation.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Captures a function at every shape, and proves each variant at its two ends.
template <Backend B>
class Compiler {
 public:
  static void compile(const Request<B>& request, Program& program, Bindings<B>& bindings) {
    if (Scope<B>::current() != nullptr) {
      throw CaptureError(
          "compile was called inside a function that is being compiled; compile the inner one "
          "first, and call it there");
    }
    program.target = B::architecture(request.device);
    program.signature = declare_inputs(request.inputs, request.max_shapes);
    bindings.device = request.device;
    const typename B::OnDevice on(request.device);
    Compiler compiler(request, program, bindings);
    try {
      compiler.run();
    } catch (...) {
      compiler.clean_up();
      throw;
    }
  }

 private:
  using Sizes = std::vector<std::int64_t>;

  /// Two captures of one shape, and the words that moved between them.
  struct Pair {
    LiveTrace<B> first;
    LiveTrace<B> second;
    std::vector<Link> links{};
  };

  struct Layout {
    Graph graph;
    std::vector<Link> links;
  };

  Compiler(const Request<B>& request, Program& program, Bindings<B>& bindings)
      : request_(request),
        program_(program),
        bindings_(bindings),
        stream_(Streams<B>::create(request.device, 0)),
        fixed_(request, bindings, *stream_),
        tracer_(request, program.signature, bindings, fixed_, *stream_),
        outputs_(request.output_names) {}

  void run() {
    const std::uint64_t count = shape_count(program_.signature);
    Packer packer;
    for (std::uint64_t shape = 0; shape < count; ++shape) {
      const Sizes sizes = sizes_at(program_.signature, shape);
      packer.add(shape == 0 ? prove(sizes, nullptr) : plan(sizes));
      const bool due = (shape + 1) % (count / 1000 + 1) == 0 && shape + 1 < count;
      if (due && request_.progress) request_.progress(shape + 1, count);
    }
    std::set<std::uint64_t> ends;
    for (const auto& [first, last] : std::move(packer).finish(program_)) ends.insert({first, last});
    ends.erase(0);
    for (const std::uint64_t shape : ends) {
      const Plan packed = unpack(program_, shape);
      prove(sizes_at(program_.signature, shape), &packed);
    }

    program_.signature.outputs = outputs_.outputs();
    for (const std::size_t index : copied_outputs_)
      program_.signature.outputs[index].copied_because = hidden_pointer;
    program_.sample = sample_call(program_.signature, request_.inputs, request_.tolerance);
    program_.buffers = fixed_.ledger().buffers();
    fixed_.refuse_saving_hidden_pointers();
    if (request_.progress) request_.progress(count, count);
  }

  void clean_up() noexcept {
    try {
      Streams<B>::synchronize_device(request_.device);
      fixed_.ledger().restore_all();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first error says more
    }
  }

  Trial<B> trial(const Sizes& sizes, std::uint64_t seed, Spread spread = Spread::narrow) {
    return {request_, program_.signature, fixed_, *stream_, sizes, seed, spread};
  }

  /// Lets libraries load kernels and make plans, which they cannot do in a capture.
  void warm_up(const Sizes& sizes) {
    settle();
    trial(sizes, 1).run_eagerly();
  }

  /// Work that escaped a capture runs for real, on memory that the next run will use.
  void settle() {
    Streams<B>::synchronize_device(request_.device);
    fixed_.ledger().restore_state();
  }

  LiveTrace<B> trace(const Sizes& sizes) {
    LiveTrace<B> trace = tracer_.trace(sizes, 0);
    outputs_.add(trace.output_types, trace.outputs, sizes);
    return trace;
  }

  Pair pair_with(LiveTrace<B> first, const Sizes& sizes) {
    Pair pair{std::move(first), tracer_.trace(sizes, 1)};
    if (!same_work(pair.first, pair.second)) {
      throw CaptureError(text("the function did different work in two runs", at(sizes),
                              "; it must launch the same kernels each time"));
    }
    pair.links = tracer_.links_between(pair.first, pair.second);
    const auto same = [&](const Layout& known) {
      return known.links == pair.links && same_structure(known.graph, pair.first.graph);
    };
    if (std::ranges::none_of(layouts_, same)) layouts_.push_back({pair.first.graph, pair.links});
    return pair;
  }

  /// One capture is enough for a shape whose pointers lie as in one that was captured twice.
  Plan plan(const Sizes& sizes) {
    std::optional<LiveTrace<B>> first;
    if (!request_.warm_up) {
      try {
        first = trace(sizes);
      } catch (const CaptureError&) {  // NOLINT(bugprone-empty-catch): tried again, warm
      }
    }
    if (!first) {
      warm_up(sizes);
      first = trace(sizes);
    }
    for (auto known = layouts_.rbegin(); known != layouts_.rend(); ++known) {
      if (same_structure(known->graph, first->graph) && links_hold(*first, known->links)) {
        return tracer_.plan(*first, known->links);
      }
    }
    const Pair pair = pair_with(std::move(*first), sizes);
    return tracer_.plan(pair.first, pair.links, &pair.second);
  }

  /// Plans a shape from two captures, and requires that plan, and `packed` if given, to repeat the
  /// eager result at a third set of addresses.
  Plan prove(const Sizes& sizes, const Plan* packed) {
    warm_up(sizes);
    const Pair pair = pair_with(trace(sizes), sizes);
    Plan plan = tracer_.plan(pair.first, pair.links, &pair.second);
    bindings_.hold(pair.first.graph_owner);  // a library may have tied its resources to it
    settle();

    // Samples other than the warm-up's, lest what that left behind pass for the graph's work.
    std::vector<Trial<B>> trials{trial(sizes, 2)};
    if (std::ranges::any_of(request_.inputs, has_seeded_floats))
      trials.push_back(trial(sizes, 3, Spread::wide));
    std::vector<Judge> judges;
    judges.reserve(trials.size());
    for (Trial<B>& each : trials)
      judges.emplace_back([&] { return each.run_eagerly(); }, request_.tolerance);
    fixed_.ledger().require_weights_unchanged();
    std::vector<StorageRef<B>> stale = pair.first.memory;
    stale.insert(stale.end(), pair.second.memory.begin(), pair.second.memory.end());
    const auto objection_to = [&](const Plan& candidate) {
      std::optional<std::string> found;
      for (std::size_t i = 0; i < trials.size() && !found; ++i) {
        found = judges[i].objection(
            trials[i].run(candidate, pair.first.output_types, bindings_, stale));
      }
      return found;
    };

    std::optional<std::string> objection = objection_to(plan);
    if (!objection && packed != nullptr) objection = objection_to(*packed);
    if (!objection) return plan;
    const bool one_shape = shape_count(program_.signature) == 1;
    if (one_shape) {
      if (auto anchored = anchor(pair, objection_to)) return std::move(*anchored);
    }
    throw CaptureError(text(
        "a replay of the captured graph differs from the function", at(sizes), ": ", *objection,
        ". Some work escaped the capture, as a kernel on stream 0 does: launch on "
        "current_stream(). "
        "Or an output is not wholly written",
        one_shape ? ""
                  : ", or a pointer is in a table made on the host, or is not 8 aligned bytes"));
  }

  /// The last resort, for a pointer that is in a table, packed or encoded: leaves as few regions as
  /// will do at their addresses in the first capture. The graph then copies to and from there.
  template <class Objection>
  std::optional<Plan> anchor(const Pair& pair, Objection objection_to) {
    const LiveTrace<B>& trace = pair.first;
    std::vector<std::vector<std::size_t>> groups(1);  // all temporaries, then each argument
    for (std::size_t i = 0; i < trace.regions.size(); ++i) {
      const Source source = trace.regions[i].source;
      if (source == Source::scratch) groups[0].push_back(i);
      if (source == Source::input || source == Source::output) groups.push_back({i});
    }
    const auto make = [&] { return plan_staying(pair, groups); };
    if (objection_to(make())) return std::nullopt;
    for (std::vector<std::size_t>& group : groups) {
      std::vector<std::size_t> regions = std::exchange(group, {});
      if (objection_to(make())) group = std::move(regions);
    }

    for (const std::vector<std::size_t>& group : groups) {
      if (group.empty()) continue;
      const Region& first = trace.regions[group[0]];
      std::string what = "a temporary";
      if (first.source == Source::input) {
        Parameter& input = program_.signature.inputs[first.index];
        input.copied_because = hidden_pointer;
        what = text("'", input.name, "'");
      } else if (first.source == Source::output) {
        copied_outputs_.push_back(first.index);
        what = text("output ", first.index);
      }
      // A pointer in a table is relocated on loading. One in another form would dangle.
      const auto in_table = [&](std::size_t i) { return fixed_.in_table(trace.regions[i].range); };
      if (std::ranges::none_of(group, in_table))
        bindings_.refuse_saving(text("for ", what, ", ", hidden_pointer));
      for (const std::size_t i : group) fixed_.keep(trace.memory[i]);
    }
    return make();
  }

  Plan plan_staying(const Pair& pair, const std::vector<std::vector<std::size_t>>& groups) {
    LiveTrace<B> trace = pair.first;
    std::vector<Link> links = pair.links;
    for (const std::vector<std::size_t>& group : groups) {
      for (const std::size_t i : group) {
        const Region region = trace.regions[i];
        if (region.source == Source::scratch) {
          std::erase_if(links, [&](const Link& link) { return link.region == i; });
        } else {
          copy_argument(
              trace, links, i,
              region.source == Source::input && program_.signature.inputs[region.index].in_place);
        }
      }
    }
    return tracer_.plan(trace, links, &pair.second);
  }

  [[nodiscard]] std::string at(const Sizes& sizes) const {
    if (sizes.empty()) return "";
    std::size_t i = 0;
    return " at " + join(program_.signature.dims,
                         [&](const Dim& dim) { return text(dim.name(), " = ", sizes[i++]); });
  }

  static constexpr const char* hidden_pointer =
      "a kernel gets its address in a form other than 8 aligned bytes of a parameter";

  const Request<B>& request_;
  Program& program_;
  Bindings<B>& bindings_;
  typename StreamState<B>::Ptr stream_;
  FixedMemory<B> fixed_;
  Tracer<B> tracer_;
  OutputTracker outputs_;
  std::vector<Layout> layouts_;
  std::vector<std::size_t> copied_outputs_;
};

}  // namespace reprise::detail
