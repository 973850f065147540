#pragma once

#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/capture/anchor_search.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/first_run.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/optimizer.hpp>
#include <reprise/detail/capture/output_tracker.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/capture/shapes_to_prove.hpp>
#include <reprise/detail/capture/skipped_bodies.hpp>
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
#include <exception>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Captures a function at every shape, and proves the result at some of them.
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
        ground_{request, signature_, bindings, fixed_, backups, tracer_.stream()},
        optimizer_(ground_, bindings),
        outputs_(request.output_names) {}

  void run() {
    on_failure([&] { compile(); },
               [&] {
                 StreamRegistry<B>::synchronize_device(request_.device);
                 fixed_.custody().restore_all();
               });
  }

 private:
  using Sizes = std::vector<std::int64_t>;

  /// Two captures of one shape, and the words that moved between them.
  struct Pair {
    LiveTrace<B> first;
    LiveTrace<B> second;
    std::vector<Link> links{};
    std::vector<StrayBytes> strays{};
  };

  /// Where the pointers were in a graph that was captured twice.
  struct KnownLinks {
    Graph graph;
    std::vector<Link> links;
  };

  static constexpr const char* hidden_pointer =
      "a kernel gets its address in a form other than 8 aligned bytes of a parameter";

  static constexpr const char* host_state =
      "no state on the host may change from run to run, as that of cuRAND's generators does; keep "
      "it on the device, or draw with uniform or normal";

  void compile() {
    const std::uint64_t count = shape_count(signature_);
    Packer packer;
    at_shape(0, [&](const Sizes& sizes) {
      run_first(sizes);
      Plan plan = prove(sizes, take_in(tracer_.capture(sizes, 0), sizes), nullptr);
      require_no_hidden_write(sizes, plan);
      packer.add(std::move(plan));
      if (count > 1 && !is_watched()) capture_on_marks(sizes);
    });
    report(1, count);
    for (std::uint64_t next = 1; next < count;) next = plan_batch(next, count, packer);

    const std::vector<Packer::Ends> variants = std::move(packer).finish(function_);
    for (const std::uint64_t shape : shapes_to_prove(signature_, variants)) {
      if (shape == 0 && (count == 1 || fixed_.custody().late_state().empty())) continue;
      at_shape(shape, [&](const Sizes& sizes) {
        const Plan plan = unpack(function_, shape);
        prove_packed(sizes, plan);
        if (shape != 0 && std::ranges::binary_search(variants, shape, {}, &Packer::Ends::first))
          require_no_hidden_write(sizes, plan);
      });
    }
    // No call records an event that the function records through CUDA itself. After this capture,
    // CUDA refuses a wait for such an event, which would otherwise return at once.
    at_shape(last_shape_, [&](const Sizes& sizes) {
      if (count == 1 && !is_watched()) return capture_on_marks(sizes);
      tracer_.capture(sizes, 0);
    });

    function_.sample = sample_call(signature_, request_.inputs, request_.tolerance);
    fixed_.finish();
    if (request_.progress) request_.progress(count, count);
  }

  void report(std::uint64_t done, std::uint64_t count) const {
    if (request_.progress && done % (count / 1000 + 1) == 0 && done < count)
      request_.progress(done, count);
  }

  /// Calls `work(sizes)`, and adds the sizes to what it throws.
  template <class Work>
  void at_shape(std::uint64_t shape, Work work) {
    last_shape_ = shape;
    const Sizes sizes = sizes_at(signature_, shape);
    try {
      work(sizes);
    } catch (const CaptureError& error) {
      if (sizes.empty()) throw;
      std::throw_with_nested(CaptureError(at(sizes) + error.what()));
    } catch (const ArgumentError& error) {
      if (sizes.empty()) throw;
      throw ArgumentError(
          text(at(sizes), error.what(),
               sizes.size() < 2 ? "" : ". If two axes are always equal, give both one named Dim"));
    }
  }

  /// Plans some shapes on marked memory, starting with `first`, and returns the number of the next.
  std::uint64_t plan_batch(std::uint64_t first, std::uint64_t count, Packer& packer) {
    constexpr std::uint64_t longest = 4096;
    tracer_.start_marking();
    std::uint64_t end = first;
    do {
      at_shape(end, [&](const Sizes& sizes) { packer.add(plan(sizes)); });
      report(++end, count);
    } while (!tracer_.next_shape() && end < std::min(count, first + longest));

    try {
      tracer_.require_no_escape();
    } catch (const CaptureError&) {
      fixed_.custody().restore_all();
      for (std::uint64_t shape = first; shape < end; ++shape) {  // to name the size
        at_shape(shape, [&](const Sizes& sizes) {
          tracer_.start_marking();
          const LiveTrace<B> again = warm_trace(sizes);
          tracer_.require_no_escape();
        });
      }
      throw;
    }
    return end;
  }

  /// The very first run is a capture, so that all the memory that the function writes is found and
  /// backed up before anything runs.
  void run_first(const Sizes& sizes) {
    FirstRun<B> first(tracer_, ground_, sizes);
    if (request_.warm_up) return first.run_eagerly();
    StreamRegistry<B>::synchronize_device(request_.device);
    first.complete(tracer_.attempt(sizes, 0, true));
  }

  /// Captures a shape, after a run for real if the function needs one.
  LiveTrace<B> warm_trace(const Sizes& sizes) {
    if (request_.warm_up) {
      StreamRegistry<B>::synchronize_device(request_.device);
      fixed_.custody().check_captures();
      FirstRun<B>(tracer_, ground_, sizes).run_eagerly();
    } else {
      LiveTrace<B> first = tracer_.attempt(sizes, 0);
      if (!first.failure) return take_in(std::move(first), sizes);
      fixed_.custody().require_present();
      FirstRun<B>(tracer_, ground_, sizes).complete(first);
    }
    return take_in(tracer_.capture(sizes, 0), sizes);
  }

  LiveTrace<B> take_in(LiveTrace<B> captured, const Sizes& sizes) {
    LiveTrace<B> trace = tracer_.take_in(std::move(captured));
    outputs_.add(trace.output_types, trace.outputs, sizes);
    if (!trace.in_host_data.empty() && shape_count(signature_) > 1) {
      throw CaptureError(
          "a table made on the host points to an input, an output or a temporary, which only an "
          "executable of one shape can keep in place; have a kernel fill the table, or pass the "
          "pointers as parameters");
    }
    return trace;
  }

  Pair pair_with(LiveTrace<B> first, const Sizes& sizes) {
    Pair pair{std::move(first), tracer_.take_in(tracer_.capture(sizes, 1))};
    if (!same_work(pair.first, pair.second)) {
      throw CaptureError(
          text("the function did different work in two runs; it must launch the same kernels each "
               "time, so ",
               host_state));
    }
    pair.links = tracer_.links_between(pair.first, pair.second);
    const auto same = [&](const KnownLinks& known) {
      return known.links == pair.links && same_structure(known.graph, pair.first.graph);
    };
    const bool is_new = std::ranges::none_of(known_links_, same);
    pair.strays = tracer_.rehearse(sizes, pair.first, pair.second, pair.links, is_new);
    if (is_new) known_links_.push_back({pair.first.graph, pair.links});
    return pair;
  }

  Schedule schedule_of(const Pair& pair) {
    Schedule schedule = tracer_.schedule(pair.first, pair.links, &pair.second);
    fixed_.set_late(false);
    return schedule;
  }

  /// One capture is enough for a shape whose pointers lie as in one that was captured twice, unless
  /// it has bodies to rehearse.
  Plan plan(const Sizes& sizes) {
    LiveTrace<B> first = warm_trace(sizes);
    for (auto known = known_links_.rbegin();
         known != known_links_.rend() && first.statements.empty(); ++known) {
      if (!same_structure(known->graph, first.graph) || !links_hold(first, known->links)) continue;
      Schedule schedule = tracer_.schedule(first, known->links);
      fixed_.set_late(false);
      return plan_of(std::move(schedule), sizes);
    }
    return plan_of(schedule_of(pair_with(std::move(first), sizes)), sizes);
  }

  /// The plan that calls will run.
  Plan plan_of(Schedule schedule, const Sizes& sizes) {
    if (!request_.optimize) return lower(std::move(schedule));
    return optimizer_.plan(std::move(schedule), [&] { return trials_at(sizes); });
  }

  /// False if a dimension, a declared table or an input that is written may have only one row.
  [[nodiscard]] bool admits_index_1(const Sizes& sizes) const {
    const auto has_one_row = [](const Shape& shape) { return shape.rank() != 0 && shape[0] < 2; };
    return std::ranges::all_of(sizes, [](std::int64_t size) { return size >= 2; }) &&
           std::ranges::none_of(
               request_.buffers,
               [&](const DeclaredBuffer<B>& buffer) { return has_one_row(buffer.view.shape); }) &&
           std::ranges::none_of(signature_.inputs, [&](const Parameter& input) {
             return input.in_place && has_one_row(input_shape(input, sizes));
           });
  }

  /// Their samples differ from the warm-up's, so that what it left behind cannot pass for the
  /// graph's work.
  std::vector<Trial<B>> trials_at(const Sizes& sizes) const {
    std::vector<Trial<B>> trials{Trial<B>(ground_, sizes, 2)};
    const auto is_generated = [](const InputRequest& input) { return input.sample.empty(); };

    if (std::ranges::any_of(request_.inputs, is_generated)) trials.push_back(wide_trial_at(sizes));
    return trials;
  }

  Trial<B> wide_trial_at(const Sizes& sizes) const {
    return {ground_, sizes, 3, admits_index_1(sizes) ? Spread::wide : Spread::wide_floats};
  }

  /// State that was found late has kept what the first run did to it. That is harmless only if it
  /// carries nothing from one run to the next, as a workspace does not.
  void require_late_state_harmless(std::vector<Trial<B>>& trials, const Plan& plan) {
    const std::vector<Labelled<B>> late = fixed_.custody().late_state();
    if (late.empty()) return;
    const Results<B> before = trials.front().run_eagerly(plan, late);
    if (trials.size() > 1) trials.back().run_eagerly(plan);
    const Results<B> after = trials.front().run_eagerly(plan, late);
    for (std::size_t i = 1; i <= late.size(); ++i) {
      if (difference<B>({before[before.size() - i]}, {after[after.size() - i]}, backups_.stream(),
                        request_.tolerance))
        fixed_.custody().refuse_late(late[late.size() - i]);
    }
  }

  /// Whether a recorder reports the work that escapes a capture.
  static bool is_watched() { return B::Graphs::EscapeWatch::is_informed(); }

  /// In an eager run, work that escapes may race with the rest and leave no trace. So with no
  /// recorder, the first shape needs a capture on marked memory as the others do.
  void capture_on_marks(const Sizes& sizes) {
    tracer_.start_marking();
    tracer_.capture(sizes, 0);
    tracer_.require_no_escape();
  }

  /// A write that is not in the graph shows in no trial if it stores what the memory holds already.
  /// So the function is captured again while that memory holds something else.
  void require_no_hidden_write(const Sizes& sizes, const Plan& plan) {
    tracer_.require_no_host_write(sizes);
    if (is_watched() || !fixed_.custody().restores_state()) return;
    const auto capture = [&] {
      tracer_.capture(sizes, 0);
      StreamRegistry<B>::synchronize_device(request_.device);
    };
    wide_trial_at(sizes).after_running(
        plan, [&] { fixed_.custody().check_capture_after_run(backups_, capture); });
  }

  /// Late state keeps what a first run writes there. So the plan also runs before the function
  /// comes back to its shape, as it will in a call, in case that refills a table.
  void prove_packed(const Sizes& sizes, const Plan& packed) {
    const auto replay = [&] {
      Results<B> results = Trial<B>(ground_, sizes, 2).run(packed, bindings_, {});
      fixed_.custody().settle();
      results.resize(packed.outputs.size());
      return results;
    };
    const std::vector<Labelled<B>> late = fixed_.custody().late_state();
    const Results<B> before = late.empty() ? Results<B>() : replay();
    prove(sizes, warm_trace(sizes), &packed);
    if (late.empty() || !Judge<B>(replay, request_.tolerance, backups_.stream()).mismatch(before))
      return;
    throw CaptureError(
        "the function refills undeclared memory when its shape changes, which no call would "
        "repeat; fill it in every run, or keep a table for each shape");
  }

  /// Plans a shape from `first` and a second capture. It requires that plan, and `packed` if given,
  /// to repeat the eager result at a third set of addresses.
  Plan prove(const Sizes& sizes, LiveTrace<B> first, const Plan* packed) {
    // Its memory is backed up before the second capture, to show what that changes.
    tracer_.find_memory(first);
    const Pair pair = pair_with(std::move(first), sizes);
    signature_.outputs = outputs_.outputs();  // whole at the last proof, which follows every shape
    const Schedule schedule = schedule_of(pair);
    bindings_.hold(pair.first.graph_owner);  // a library may have tied its resources to it
    tracer_.require_no_escape();

    Plan plan = lower(schedule);
    std::vector<Trial<B>> trials = trials_at(sizes);
    require_late_state_harmless(trials, plan);
    std::string cause;
    if (const auto node = first_unsteady_node(pair.first, pair.second, pair.links)) {
      cause = text(describe_node(pair.first.graph, *node, bindings_),
                   " gets other numbers at each run, but ", host_state);
    }
    std::vector<Judge<B>> judges;
    judges.reserve(trials.size());
    std::vector<View<B>> stale = pair.first.memory;
    stale.insert(stale.end(), pair.second.memory.begin(), pair.second.memory.end());
    for (Trial<B>& each : trials) {
      judges.emplace_back([&] { return each.run_eagerly(plan); }, request_.tolerance,
                          backups_.stream(), cause);
      stale.insert(stale.end(), each.eager_inputs().begin(), each.eager_inputs().end());
    }
    fixed_.custody().check_run();
    skipped_bodies_.require_harmless(pair.first, pair.second, pair.links, pair.strays, schedule,
                                     plan, trials);

    const auto mismatch_of = [&](const Plan& candidate, const Bindings<B>& bindings) {
      std::optional<std::string> found;
      for (std::size_t i = 0; i < trials.size() && !found; ++i)
        found = judges[i].mismatch(trials[i].run(candidate, bindings, stale));
      return found;
    };
    // A sample need not pick every entry of a table, so no replay can clear those regions.
    std::optional<std::string> mismatch =
        pair.first.in_host_data.empty() ? mismatch_of(plan, bindings_)
                                        : "a table made on the host points to memory that moves";
    if (!mismatch) require_only_padding(pair.strays, plan, bindings_, mismatch_of);
    if (!mismatch && request_.optimize) {
      fixed_.custody().settle();
      return prove_optimized(packed != nullptr ? *packed : plan_of(schedule, sizes), mismatch_of);
    }
    if (!mismatch && packed != nullptr) mismatch = mismatch_of(*packed, bindings_);
    const bool one_shape = shape_count(signature_) == 1;
    std::optional<Plan> anchored =
        mismatch && one_shape ? anchor(pair, schedule, mismatch_of) : std::nullopt;
    fixed_.custody().settle();
    if (anchored && request_.optimize)
      anchored->tuning = as_captured(*anchored, kept::hidden_pointer);
    if (!mismatch || anchored) return std::move(anchored).value_or(std::move(plan));
    throw CaptureError(text(
        "a replay of the captured graph differs from the function: ", *mismatch, ". ",
        capture_mistake::escaped,
        ". Or memory is read before it is written, or an output is not wholly written",
        one_shape ? "" : ", or a pointer is not 8 aligned bytes",
        has_bodies(plan.graph) ? ". Or a body's work follows a count of its turns on the host" : "",
        cause.empty() ? "" : ". Or " + cause));
  }

  /// The captured order has given the right result, so only the new one can be to blame.
  template <class MismatchOf>
  Plan prove_optimized(Plan plan, MismatchOf mismatch_of) {
    const std::optional<std::string> mismatch = mismatch_of(plan, bindings_);
    fixed_.custody().settle();
    if (!mismatch) return plan;
    throw CaptureError(text("optimize changes the result: ", *mismatch,
                            ". A kernel reaches memory in a way that reprise cannot see; compile "
                            "without optimize"));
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
    const auto needed = find_anchors(
        trace.regions(), trace.in_host_data, [&](const std::vector<AnchorGroup>& groups) {
          const auto home_of = [&](std::uint32_t i) { return BufferOffset{first_region + i}; };
          return !mismatch_of(lower(schedule, anchors(groups, home_of)), with_regions);
        });
    if (!needed) return std::nullopt;

    for (const AnchorGroup& group : *needed) note_anchored(trace, group);
    const auto kept =
        anchors(*needed, [&](std::uint32_t i) { return fixed_.keep(trace.memory[i]); });
    // It is linked again, as other words may lead to those buffers.
    return lower(schedule_of(pair), kept);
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

  /// "at n = 4: "
  [[nodiscard]] std::string at(const Sizes& sizes) const {
    std::size_t i = 0;
    return text(
        "at ",
        join(signature_.dims, [&](const Dim& dim) { return text(dim.name(), " = ", sizes[i++]); }),
        ": ");
  }

  const Request<B>& request_;
  Function& function_;
  Signature& signature_;
  Bindings<B>& bindings_;
  Backups<B>& backups_;
  FixedMemory<B> fixed_;
  Tracer<B> tracer_;
  TrialGround<B> ground_;
  Optimizer<B> optimizer_;
  SkippedBodies<B> skipped_bodies_{ground_};
  OutputTracker outputs_;
  std::vector<KnownLinks> known_links_;
  std::uint64_t last_shape_ = 0;  // that the function ran at
};

}  // namespace reprise::inline REPRISE_ABI::detail
