#pragma once

// A function's first run at a shape may do what no later one does, such as filling a table. If that
// run is a capture, its work must then be run for real, or the table would stay empty.

#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/tracer.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/lay_out.hpp>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Takes the function through its first run at one shape. Such work may fill memory that the
/// executable has not met yet. It may not change state, which is put back after every run.
template <Backend B>
class FirstRun {
 public:
  FirstRun(Tracer<B>& tracer, const TrialGround<B>& ground, const std::vector<std::int64_t>& sizes)
      : tracer_(tracer),
        ground_(ground),
        custody_(ground.fixed.custody()),
        sizes_(sizes),
        trial_(ground, sizes, 1) {}

  /// Lets libraries load kernels and make plans, which they cannot do in a capture.
  void run_eagerly() {
    std::uint64_t draws = 0;
    require_repeated(changes_by([&] { draws = trial_.run_function(); }),
                     [&] { trial_.run_function(); });
    if (draws != 0 && draws > tracer_.capture(sizes_, 0).draws) refuse_draws();
  }

  /// Does for real whatever a first run that was captured has left undone.
  void complete(const LiveTrace<B>& first) {
    if (first.ending == Ending::threw && !first.keeps_tensors)
      std::rethrow_exception(first.failure);
    if (first.ending == Ending::returned && !first.keeps_tensors) {
      const LiveTrace<B> second = tracer_.capture(sizes_, 1);
      if (same_work(first, second) && first.kernels == second.kernels) return;
    }
    const bool was_marking = tracer_.is_marking();
    if (was_marking) tracer_.require_no_escape();  // before the run spoils the marks
    const Changes changes = changes_by([&] { run_as_captured(first); });
    if (first.ending == Ending::returned) {
      require_repeated(first, changes);
    } else {
      on_failure([&] { go_on_eagerly(first, changes); }, [&] { custody_.blame_all_exposed(); });
    }
    require_bodies_repeated(first);
    if (was_marking) tracer_.start_marking();
  }

 private:
  /// The state that a run changed, and what it left there.
  struct Changes {
    std::vector<Labelled<B>> state;
    Results<B> contents;
  };

  template <class Work>
  Changes changes_by(Work work) {
    Changes changes;
    trial_.run_unplanned([&] {
      work();
      changes.state = custody_.changed_state();
      std::ranges::for_each(changes.state, collecting(changes.contents, ground_.backups));
    });
    return changes;
  }

  /// Throws `CaptureError` unless `later_run()` makes the same changes.
  template <class Work>
  void require_repeated(const Changes& changes, Work later_run) {
    if (changes.state.empty()) return;
    const auto reference = [&] {
      Results<B> contents;
      trial_.run_unplanned([&] {
        later_run();
        std::ranges::for_each(changes.state, collecting(contents, ground_.backups));
      });
      return contents;
    };
    Judge<B> judge(reference, ground_.request.tolerance, ground_.backups.stream());
    if (const auto found = judge.mismatch(changes.contents)) refuse_change(*found);
  }

  void require_repeated(const LiveTrace<B>& first, const Changes& changes) {
    if (changes.state.empty() && first.draws == 0) return;
    const LiveTrace<B> later = tracer_.capture(sizes_, 0);
    if (first.draws > later.draws) refuse_draws();
    require_repeated(changes, [&] { run_as_captured(later); });
  }

  /// Work that a body does only at first may never run, since no branch can be forced.
  void require_bodies_repeated(const LiveTrace<B>& first) {
    if (first.body_work.empty()) return;
    const LiveTrace<B> later = tracer_.capture(sizes_, 0);
    if (std::ranges::mismatch(first.body_work, later.body_work).in1 == first.body_work.end())
      return;
    throw CaptureError(
        "a body of while_loop or if_else does other work in the function's first run than in later "
        "ones; do that work before the body, or before compile");
  }

  /// The function has thrown in its capture, and the tensors that it keeps have their values now.
  /// If the capture was to blame, an eager run does the rest.
  void go_on_eagerly(const LiveTrace<B>& first, const Changes& changes) {
    if (first.ending == Ending::threw) std::rethrow_exception(first.failure);
    run_eagerly();
    if ((changes.state.empty() && first.draws == 0) || starts(first, tracer_.capture(sizes_, 0)))
      return;
    if (changes.state.empty()) refuse_draws();
    refuse_change(changes.state.front().label);
  }

  /// Whether a whole run starts with the work of a part of one.
  static bool starts(const LiveTrace<B>& part, const LiveTrace<B>& whole) {
    const auto same_node = [&](const Node& a, const Node& b) {
      if (a.op != b.op || a.params.size() != b.params.size()) return false;
      Bytes moved = b.params;
      for (std::size_t at = 0; at + sizeof(Address) <= moved.size(); at += sizeof(Address)) {
        const Address word = read_at(a.params, at);
        if (part.touches_region(word) && whole.touches_region(read_at(moved, at)))
          write_at(moved, at, word);
      }
      return a.params == moved;
    };
    return std::ranges::mismatch(part.kernels, whole.kernels).in1 == part.kernels.end() &&
           std::ranges::mismatch(part.graph.nodes, whole.graph.nodes, same_node).in1 ==
               part.graph.nodes.end();
  }

  /// Runs a captured graph once at its own addresses.
  void run_as_captured(const LiveTrace<B>& trace) {
    for (const StorageUse<B>& use : trace.outside) {
      if (!only_reads(use.touch.access) && !trace.touches_region(use.touch.range.base))
        ground_.fixed.before_write(use);
    }
    Bindings<B> kernels{ground_.request.device};
    kernels.kernels = trace.kernels;
    const Plan plan = lower(link(trace, {}, [&](Word word, Address value, Effect effect) {
      if (trace.touches_region(value)) return std::optional<BufferOffset>();
      refuse_pageable<B>(value, effect,
                         [&] { return describe_node(trace.graph, word.node, kernels); });
      ground_.fixed.before_use(value);
      return std::optional<BufferOffset>();
    }));
    Replay<B>{plan, kernels, tracer_.inputs_at(sizes_), trial_.values()}.run(
        ground_.signature, ground_.backups.stream());
  }

  [[noreturn]] static void refuse_change(const std::string& what) {
    throw CaptureError(text("the function's first run changes state as later runs do not (", what,
                            "), and no call would repeat that; do that work before compile, or in "
                            "every run, or declare the memory as scratch"));
  }

  [[noreturn]] static void refuse_draws() {
    throw CaptureError(
        "the function draws random numbers in its first run alone, and those would not follow the "
        "seed; draw them before compile");
  }

  Tracer<B>& tracer_;
  const TrialGround<B>& ground_;
  Custody<B>& custody_;
  const std::vector<std::int64_t>& sizes_;
  Trial<B> trial_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
