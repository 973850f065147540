#pragma once

#include <reprise/detail/base/on_failure.hpp>
#include <reprise/detail/capture/copy_search.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/optimizer.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/passes/attribution.hpp>
#include <reprise/detail/passes/lay_out.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/proof/guarded.hpp>
#include <reprise/detail/proof/judge.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/proof/sample_values.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Makes a function of a graph that was captured once, by other code.
///
/// A word that lies in an argument may belong to a temporary that had the address earlier, so each
/// move must be proved. During a trial the old inputs hold other values, and the old outputs
/// and scratch a filler, to show a pointer that was missed.
///
/// Scratch does not move to a lane's arena. With one capture, a scalar beside stale padding cannot
/// be told from a pointer into it, so it must keep its low 32 bits as buffers do.
template <Backend B>
class Adopter {
 public:
  /// `capture` was read from `original`. `arguments` are the inputs, then the outputs. `function`
  /// has its signature; `run` fills in the rest, and `bindings`.
  Adopter(typename B::ForeignGraph original, const Capture& capture, const Request<B>& request,
          std::span<const View<B>> arguments, Function& function, Bindings<B>& bindings,
          Backups<B>& backups)
      : original_(original),
        request_(request),
        arguments_(arguments),
        inputs_(request.inputs.size()),
        function_(function),
        bindings_(bindings),
        backups_(backups),
        stream_(backups.stream()),
        fixed_(request, bindings, backups),
        written_(inputs_) {
    bindings.kernels = capture.kernels;
    bindings.hold(capture.owner);
    trace_.graph = capture.graph;
    trace_.scratch = merged(capture.allocations);
    note_host_nodes(trace_.graph, bindings);
    fixed_.note_kernels();
    trace_.parameters = &fixed_.parameters();
    for (std::uint32_t i = 0; i < arguments_.size(); ++i) {
      const View<B>& view = arguments_[i];
      require_on_device(view, request_.device, text("'", parameter(i).name, "'"));
      fixed_.custody().checkpoint().add(view);
      if (i < inputs_) {
        require_apart(i);
        trace_.add_region({Source::input, i, view.range()});
        sample_.push_back(contents_of(view, stream_));
        other_.push_back(
            make_sample(request_.inputs[i], view.bytes(), {1, i}, Spread::wide_floats));
      } else {
        trace_.add_region({Source::output, i - static_cast<std::uint32_t>(inputs_), view.range()});
        trace_.outputs.push_back(view.shape);
      }
    }
  }

  void run() {
    const CopyReasons reasons = on_failure([&] { return prove(); }, [&] { put_back(); });
    put_back();
    // Each call brings its own inputs, so a file need not hold the last one's.
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const bool carries = i >= inputs_ && outputs_carry_;
      fixed_.disclosure().note_use({.range = arguments_[i].range(),
                                    .origin = carries ? Origin::undeclared : Origin::withheld});
    }
    const auto anchors = anchors_for(reasons, [&](std::size_t i) { return keep(i); });
    Packer packer;
    packer.add(request_.optimize ? optimized(anchors) : lower(schedule(), anchors));
    std::move(packer).finish(function_);
    for (std::size_t i = 0; i < reasons.size(); ++i) parameter(i).copied_because = reasons[i];
    function_.sample =
        Sample{0, std::move(sample_), request_.tolerance, numbers_by(inputs_, std::identity{})};
    fixed_.finish();
  }

 private:
  [[nodiscard]] Parameter& parameter(std::size_t i) const {
    return i < inputs_ ? function_.signature.inputs[i] : function_.signature.outputs[i - inputs_];
  }

  /// A call gives each input its own values.
  void require_apart(std::size_t input) const {
    const auto require = [&](const View<B>& other, const std::string& name) {
      if (!other.range().overlaps(arguments_[input].range())) return;
      throw ArgumentError(text("the input '", parameter(input).name, "' overlaps '", name,
                               "'; list the memory once"));
    };
    for (std::size_t i = 0; i < input; ++i) require(arguments_[i], parameter(i).name);
    for (const DeclaredBuffer<B>& buffer : request_.buffers) require(buffer.view, buffer.name);
  }

  /// With every argument patched.
  Schedule schedule() {
    return link_fixed(trace_, links_by_address(trace_), fixed_, bindings_,
                      [](Address /*address*/) { return false; });
  }

  Plan optimized(std::span<const Anchor> anchors) {
    std::vector<Range> temporaries = request_.temporaries;
    for (const Anchor& copied : temporaries.empty() ? anchors.first(0) : anchors)
      temporaries.push_back(arguments_[copied.allocation].range());
    const TrialGround<B> ground{request_, function_.signature, bindings_, fixed_, backups_, {}};
    const auto trials = [&] {
      return std::vector<Trial<B>>{Trial<B>(ground, sample_), Trial<B>(ground, other_)};
    };
    Optimizer<B> optimizer(ground, bindings_, std::move(temporaries));
    Plan plan = on_failure([&] { return optimizer.plan(anchored(schedule(), anchors), trials); },
                           [&] { put_back(); });
    put_back();
    return plan;
  }

  /// Makes buffers of the memory that an argument lies in, and returns its place. A larger
  /// temporary may have had the same address.
  BufferOffset keep(std::size_t number) {
    const View<B>& argument = arguments_[number];
    const auto describe = [&] {
      return text(
          "'", parameter(number).name, "', which is copied",
          number >= inputs_ && outputs_carry_ ? " and may keep some of what it held before," : ",");
    };
    for (const Range& gap : fixed_.outside_buffers(argument.range()))
      fixed_.resolve(gap.base, {describe});
    return fixed_.keep(argument);
  }

  template <class HomeOf>
  std::vector<Anchor> anchors_for(const CopyReasons& reasons, HomeOf home_of) const {
    std::vector<Anchor> anchors;
    for (std::uint32_t i = 0; i < reasons.size(); ++i) {
      if (!reasons[i].empty() && arguments_[i].bytes() != 0)
        anchors.push_back({i, home_of(i), parameter(i).in_place});
    }
    return anchors;
  }

  CopyReasons prove() {
    find_memory();
    Judge<B> judge([this] { return run_as_captured(); }, request_.tolerance, stream_);
    const auto works = [&](const CopyReasons& reasons) { return !mismatch(reasons, judge); };
    const CopyReasons found =
        find_copies(evident_reasons(), group_regions(trace_), works, [&](const CopyReasons& all) {
          fixed_.keep_scratch_as_state();
          scratch_.clear();
          if (const auto how = mismatch(all, judge)) {
            throw CaptureError(
                text("a replay of the graph differs from its own run: ", *how,
                     "; list all that it carries from one run to the next as state"));
          }
        });
    const auto is_copied = [](const std::string& reason) { return !reason.empty(); };
    if (std::ranges::any_of(std::span(found).subspan(inputs_), is_copied))
      outputs_carry_ = mismatch(found, judge, true).has_value();
    return found;
  }

  /// Finds all that the graph can reach before it runs, so that what it writes can be put back.
  void find_memory() {
    schedule_ = schedule();
    RangeSet in_arguments;
    for (const View<B>& argument : arguments_) {
      const Range range = argument.range();
      in_arguments.add(range);
      const auto holds = [&](const View<B>& area) { return area.range().contains(range.base); };
      if (std::ranges::any_of(request_.scratch, holds))
        fixed_.resolve(range.base, {[] { return "an argument"; }});
    }
    for (const LiveBuffer<B>& buffer : bindings_.buffers) {
      if (buffer.role == Role::scratch) {
        scratch_.push_back(buffer.view);
      } else if (buffer.name.empty()) {
        for (const Range& rest : in_arguments.gaps_in(buffer.range())) {
          undeclared_.push_back(part(buffer.view.storage, rest));
          if (buffer.shared) shared_.push_back(undeclared_.back());
        }
      }
    }
    with_arguments_ = bindings_;
    for (const View<B>& argument : arguments_)
      with_arguments_.buffers.push_back({"", Role::scratch, argument});
  }

  /// The copies that need no trial, once the graph has run as it was captured.
  [[nodiscard]] CopyReasons evident_reasons() const {
    CopyReasons reasons(arguments_.size());
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Range range = arguments_[i].range();
      const auto overlaps = [&](const View<B>& view) { return view.range().overlaps(range); };
      if (i < inputs_ && range.bytes != 0 && other_[i] == sample_[i]) {
        reasons[i] = "its sample is all zeros, which proves nothing";
      } else if (fixed_.is_in_table(range)) {
        reasons[i] = "device memory holds a pointer to it";
      } else if (std::ranges::count_if(arguments_, overlaps) > 1 ||
                 std::ranges::any_of(request_.buffers, overlaps, &DeclaredBuffer<B>::view)) {
        reasons[i] = "it shares memory with another argument, a weight or state";
      }
      if (i < inputs_ && written_[i] && !parameter(i).in_place) {
        require_reused(i);
        reasons[i] +=
            reasons[i].empty() ? "the graph writes to it" : ", and the graph writes to it";
      }
    }
    return reasons;
  }

  /// A write to an input is lost unless the input is in place. That is right only if the graph
  /// reuses the memory, for a temporary or an output.
  void require_reused(std::size_t input) const {
    const Range range = arguments_[input].range();
    const auto overlaps = [&](const View<B>& view) { return view.range().overlaps(range); };
    if (std::ranges::any_of(request_.scratch, overlaps) ||
        std::ranges::any_of(arguments_.subspan(inputs_), overlaps))
      return;
    throw CaptureError(text("the graph writes to its input '", parameter(input).name,
                            "'; list it in AdoptOptions::in_place if callers should get that "
                            "write, or as scratch if the graph only reuses its memory"));
  }

  /// `check()` runs after the graph, while memory is as it left it. If `as_captured`, the caller's
  /// own graph stands for the plan where it can, so that whatever the plan has lost shows.
  template <class Check>
  Results<B> run(const Plan& plan, std::span<const View<B>> arguments,
                 const std::vector<Bytes>& values, std::byte filler, Check check,
                 bool as_captured = false) {
    SampleSetup<B> setup = fixed_.custody().setup(function_.signature);
    setup.shared = shared_;
    std::erase_if(setup.observed,
                  [](const Labelled<B>& state) { return state.may_hold_addresses; });  // undeclared
    const Replay<B> replay{plan, with_arguments_, {arguments.begin(), arguments.end()}, values,
                           {},   filler};
    const auto work = [&] {
      auto outputs = replay.run_by(function_.signature, stream_, [&](const CallValues& slots) {
        if (!as_captured || !B::Graphs::run_original(original_, stream_.handle()))
          replay.instantiate().launch(slots, stream_);
      });
      check();
      return outputs;
    };
    Results<B> results;
    run_sample<B>(setup, replay, work, collecting(results, backups_));
    return results;
  }

  /// Runs the graph at its own addresses on the sample, and then on the other values.
  Results<B> run_as_captured() {
    const Plan plan = lower(schedule_);
    const auto run_on = [&](const std::vector<Bytes>& values) {
      put_back();
      return run(
          plan, arguments_, values, poison,
          [&] {
            fixed_.custody().require_weights_unchanged();
            if (&values == &sample_) note_undeclared();
            for (std::size_t i = 0; i < inputs_; ++i) {
              if (contents_of(arguments_[i], stream_) != values[i]) written_[i] = true;
            }
          },
          true);
    };
    Results<B> results = run_on(sample_);
    run_on(other_);
    return results;
  }

  /// Notes what a run left in undeclared memory. Most of that is weights, which the checkpoint
  /// already holds, so only what changed is copied.
  void note_undeclared() {
    changed_undeclared_.clear();
    for (const View<B>& view : undeclared_) {
      const bool changed = fixed_.custody().checkpoint().has_changed(view);
      changed_undeclared_.push_back(changed ? std::optional(backups_.take(view)) : std::nullopt);
    }
  }

  [[nodiscard]] bool undeclared_is_as_noted() {
    const auto matches = [&](const View<B>& view, const std::optional<View<B>>& changed) {
      return changed ? same_contents(view, *changed, stream_)
                     : !fixed_.custody().checkpoint().has_changed(view);
    };
    return std::ranges::equal(undeclared_, changed_undeclared_, matches);
  }

  /// What is wrong with a replay in which the patched arguments are elsewhere. Zeros go first,
  /// since a wrong guess may have a kernel take the filler for indices.
  std::optional<std::string> mismatch(const CopyReasons& reasons, Judge<B>& judge,
                                      bool spoil_outputs = false) {
    const std::size_t first_argument = with_arguments_.buffers.size() - arguments_.size();
    const Plan plan = lower(schedule_, anchors_for(reasons, [&](std::size_t i) {
                              return BufferOffset{static_cast<std::uint32_t>(first_argument + i)};
                            }));
    const bool patches = std::ranges::count(reasons, "") != 0;
    for (const std::byte filler : {std::byte{0}, poison}) {
      put_back();
      spoil_old_places(reasons, filler);
      for (const View<B>& output :
           arguments_.subspan(spoil_outputs ? inputs_ : arguments_.size())) {
        if (std::ranges::none_of(request_.buffers, [&](const auto& each) {
              return each.view.range().overlaps(output.range());
            }))
          filled(output, filler, stream_);
      }
      bool others_match = true;
      const GuardedTensors<B> fresh(arguments_, request_.scratch, filler, stream_);
      const Results<B> results = run(plan, fresh.views(), sample_, filler,
                                     [&] { others_match = !patches || undeclared_is_as_noted(); });
      if (!fresh.is_intact()) return "it writes outside its arguments";
      // It may be a temporary that never repeats itself, which is no fault; but copying is safe.
      if (!others_match) return "other memory differs";
      if (auto found = judge.mismatch(results)) return found;
    }
    if (misses_a_write(plan, reasons)) return "it writes to the old place of an input";
    return std::nullopt;
  }

  /// Whether a write to a patched in-place input still goes to its old place. Results show that
  /// only if the sample causes the write, so the other values get a run too. Its results are not
  /// judged: with zeros for indices, writes may race.
  bool misses_a_write(const Plan& plan, const CopyReasons& reasons) {
    std::vector<std::size_t> patched;
    for (std::size_t i = 0; i < inputs_; ++i) {
      if (parameter(i).in_place && reasons[i].empty()) patched.push_back(i);
    }
    const auto misses = [&](const std::vector<Bytes>& values, const std::vector<Bytes>& old) {
      put_back();
      for (const std::size_t i : patched) arguments_[i].upload(old[i], stream_);
      const auto changed = [&](std::size_t i) {
        return contents_of(arguments_[i], stream_) != old[i];
      };
      bool missed = false;
      const GuardedTensors<B> fresh(arguments_, request_.scratch, std::byte{0}, stream_);
      run(plan, fresh.views(), values, std::byte{0},
          [&] { missed = std::ranges::any_of(patched, changed); });
      return missed;
    };
    return !patched.empty() && (misses(sample_, other_) || misses(other_, sample_));
  }

  void spoil_old_places(const CopyReasons& reasons, std::byte filler) {
    for (const View<B>& area : scratch_) filled(area, filler, stream_);
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (!reasons[i].empty()) continue;
      if (i < inputs_) {
        arguments_[i].upload(other_[i], stream_);
      } else {
        filled(arguments_[i], filler, stream_);
      }
    }
  }

  void put_back() {
    fixed_.custody().restore_all();
    for (const View<B>& argument : arguments_) fixed_.custody().checkpoint().restore(argument);
  }

  typename B::ForeignGraph original_;
  const Request<B>& request_;
  std::span<const View<B>> arguments_;
  std::size_t inputs_;
  Function& function_;
  Bindings<B>& bindings_;
  Backups<B>& backups_;
  StreamState<B>& stream_;
  FixedMemory<B> fixed_;
  Trace trace_;  // with a region for each argument
  Schedule schedule_;
  Bindings<B> with_arguments_;  // for trials: the arguments' old places follow the buffers
  std::vector<Bytes> sample_;   // what each input held
  std::vector<Bytes> other_;    // other values for each input
  std::vector<bool> written_;   // for each input
  std::vector<View<B>> scratch_;
  std::vector<View<B>> undeclared_;                         // state, but for the arguments in it
  std::vector<std::optional<View<B>>> changed_undeclared_;  // for each of `undeclared_`
  std::vector<View<B>> shared_;  // those of `undeclared_` that other code may be using
  bool outputs_carry_ = false;   // the graph reads what it left in an output that is copied
};

}  // namespace reprise::inline REPRISE_ABI::detail
