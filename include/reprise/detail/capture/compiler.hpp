#pragma once

#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/capture/anchor_search.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/output_tracker.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/capture/tracer.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/link.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/detail/proof/judge.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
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
  /// `function` has the inputs' half of its signature. `run` fills in the rest, and `bindings`.
  Compiler(const Request<B>& request, Function& function, Bindings<B>& bindings,
           Backups<B>& backups)
      : request_(request),
        function_(function),
        signature_(function.signature),
        bindings_(bindings),
        backups_(backups),
        fixed_(request, bindings, backups),
        tracer_(request, signature_, bindings, fixed_, backups.stream()),
        outputs_(request.output_names) {}

  void run() {
    on_failure([&] { compile(); },
               [&] {
                 StreamRegistry<B>::synchronize_device(request_.device);
                 fixed_.restore_all();
               });
  }

 private:
  using Sizes = std::vector<std::int64_t>;

  /// Two captures of one shape, and the words that moved between them.
  struct Pair {
    LiveTrace<B> first;
    LiveTrace<B> second;
    std::vector<Link> links{};
  };

  /// Where the pointers were in a graph that was captured twice.
  struct KnownLinks {
    Graph graph;
    std::vector<Link> links;
  };

  static constexpr const char* hidden_pointer =
      "a kernel gets its address in a form other than 8 aligned bytes of a parameter";

  void compile() {
    const std::uint64_t count = shape_count(signature_);
    Packer packer;
    for (std::uint64_t shape = 0; shape < count; ++shape) {
      const Sizes sizes = sizes_at(signature_, shape);
      packer.add(shape == 0 ? prove(sizes, nullptr) : plan(sizes));
      const bool due = (shape + 1) % (count / 1000 + 1) == 0 && shape + 1 < count;
      if (due && request_.progress) request_.progress(shape + 1, count);
    }

    std::set<std::uint64_t> ends;
    for (const auto& [first, last] : std::move(packer).finish(function_))
      ends.insert({first, last});
    ends.erase(0);
    for (const std::uint64_t shape : ends) {
      const Plan packed = unpack(function_, shape);
      prove(sizes_at(signature_, shape), &packed);
    }

    function_.sample = sample_call(signature_, request_.inputs, request_.tolerance);
    fixed_.refuse_saving_hidden_pointers();
    if (request_.progress) request_.progress(count, count);
  }

  Trial<B> trial(const Sizes& sizes, std::uint64_t seed, Spread spread = Spread::narrow) {
    return {request_, signature_, fixed_, backups_, sizes, seed, spread};
  }

  /// Lets libraries load kernels and make plans, which they cannot do in a capture.
  void warm_up(const Sizes& sizes) {
    undo_escaped_work();
    trial(sizes, 1).warm_up();
  }

  /// Work that escaped a capture runs for real, on memory that the next run will use.
  void undo_escaped_work() {
    StreamRegistry<B>::synchronize_device(request_.device);
    fixed_.restore_state();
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
    const auto same = [&](const KnownLinks& known) {
      return known.links == pair.links && same_structure(known.graph, pair.first.graph);
    };
    if (std::ranges::none_of(known_links_, same))
      known_links_.push_back({pair.first.graph, pair.links});
    return pair;
  }

  Schedule schedule_of(const Pair& pair) {
    return tracer_.schedule(pair.first, pair.links, &pair.second);
  }

  /// One capture is enough for a shape whose pointers lie as in one that was captured twice.
  Plan plan(const Sizes& sizes) {
    std::optional<LiveTrace<B>> first;
    if (!request_.warm_up) {
      try {
        first = trace(sizes);
      } catch (const CaptureError&) {
        // It is tried again, warm.
      }
    }
    if (!first) {
      warm_up(sizes);
      first = trace(sizes);
    }
    for (auto known = known_links_.rbegin(); known != known_links_.rend(); ++known) {
      if (same_structure(known->graph, first->graph) && links_hold(*first, known->links))
        return lower(tracer_.schedule(*first, known->links));
    }
    return lower(schedule_of(pair_with(std::move(*first), sizes)));
  }

  /// Plans a shape from two captures, and requires that plan, and `packed` if given, to repeat the
  /// eager result at a third set of addresses.
  Plan prove(const Sizes& sizes, const Plan* packed) {
    warm_up(sizes);
    const Pair pair = pair_with(trace(sizes), sizes);
    signature_.outputs = outputs_.outputs();  // whole at the last proof, which follows every shape
    const Schedule schedule = schedule_of(pair);
    bindings_.hold(pair.first.graph_owner);  // a library may have tied its resources to it
    undo_escaped_work();

    // Samples other than the warm-up's, so that what it left behind cannot pass for the graph's
    // work.
    std::vector<Trial<B>> trials{trial(sizes, 2)};
    if (std::ranges::any_of(request_.inputs, has_seeded_floats))
      trials.push_back(trial(sizes, 3, Spread::wide));
    std::vector<Judge<B>> judges;
    judges.reserve(trials.size());
    for (Trial<B>& each : trials)
      judges.emplace_back([&] { return each.run_eagerly(); }, request_.tolerance,
                          backups_.stream());
    fixed_.require_weights_unchanged();

    std::vector<View<B>> stale = pair.first.memory;
    stale.insert(stale.end(), pair.second.memory.begin(), pair.second.memory.end());
    const auto mismatch_of = [&](const Plan& candidate, const Bindings<B>& bindings) {
      std::optional<std::string> found;
      for (std::size_t i = 0; i < trials.size() && !found; ++i)
        found = judges[i].mismatch(trials[i].run(candidate, bindings, stale));
      return found;
    };

    Plan plan = lower(schedule);
    std::optional<std::string> mismatch = mismatch_of(plan, bindings_);
    if (!mismatch && packed != nullptr) mismatch = mismatch_of(*packed, bindings_);
    if (!mismatch) return plan;
    const bool one_shape = shape_count(signature_) == 1;
    if (one_shape) {
      if (auto fallback = anchor(pair, schedule, mismatch_of)) return std::move(*fallback);
    }
    throw CaptureError(text(
        "a replay of the captured graph differs from the function", at(sizes), ": ", *mismatch,
        ". Some work escaped the capture, as a kernel on stream 0 does: launch on "
        "current_stream(). Or an output is not wholly written",
        one_shape ? ""
                  : ", or a pointer is in a table made on the host, or is not 8 aligned bytes"));
  }

  /// The last resort, for a pointer that is in a table, packed or encoded: leaves as few regions as
  /// will do at their addresses in the first capture. The graph then copies to and from there.
  template <class MismatchOf>
  std::optional<Plan> anchor(const Pair& pair, const Schedule& schedule, MismatchOf mismatch_of) {
    const LiveTrace<B>& trace = pair.first;
    const auto anchors = [&](const std::vector<AnchorGroup>& groups, auto home_of) {
      std::vector<Anchor> all;
      for (const AnchorGroup& group : groups) {
        for (const std::uint32_t i : group) {
          const Region& region = trace.regions()[i];
          all.push_back(
              {i, home_of(i),
               region.source == Source::input && signature_.inputs[region.index].in_place});
        }
      }
      return all;
    };

    Bindings<B> with_regions = bindings_;
    for (const View<B>& memory : trace.memory)
      with_regions.buffers.push_back({"", Role::scratch, memory});
    const auto first_region = static_cast<std::uint32_t>(bindings_.buffers.size());
    const auto needed = find_anchors(trace.regions(), [&](const std::vector<AnchorGroup>& groups) {
      const auto home_of = [&](std::uint32_t i) { return BufferOffset{first_region + i}; };
      return !mismatch_of(lower(schedule, anchors(groups, home_of)), with_regions);
    });
    if (!needed) return std::nullopt;

    for (const AnchorGroup& group : *needed) note_anchored(trace, group);
    const auto kept =
        anchors(*needed, [&](std::uint32_t i) { return fixed_.keep(trace.memory[i]); });
    return lower(schedule_of(pair),
                 kept);  // linked again, as other words may lead to those buffers
  }

  void note_anchored(const Trace& trace, const AnchorGroup& group) {
    const Region& first = trace.regions()[group.front()];
    std::string what = "a temporary";
    if (first.source != Source::arena) {
      auto& parameters = first.source == Source::input ? signature_.inputs : signature_.outputs;
      parameters[first.index].copied_because = hidden_pointer;
      what = text("'", parameters[first.index].name, "'");
    }
    // A pointer in a table is relocated on loading. One in another form would dangle.
    const auto in_table = [&](std::uint32_t i) {
      return fixed_.is_in_table(trace.regions()[i].range);
    };
    if (std::ranges::none_of(group, in_table))
      bindings_.refuse_saving(text("for ", what, ", ", hidden_pointer));
  }

  /// " at n = 4", or nothing if there are no dimensions.
  [[nodiscard]] std::string at(const Sizes& sizes) const {
    if (sizes.empty()) return "";
    std::size_t i = 0;
    return " at " + join(signature_.dims,
                         [&](const Dim& dim) { return text(dim.name(), " = ", sizes[i++]); });
  }

  const Request<B>& request_;
  Function& function_;
  Signature& signature_;
  Bindings<B>& bindings_;
  Backups<B>& backups_;
  FixedMemory<B> fixed_;
  Tracer<B> tracer_;
  OutputTracker outputs_;
  std::vector<KnownLinks> known_links_;
};

}  // namespace reprise::detail
