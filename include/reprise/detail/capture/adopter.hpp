#pragma once

#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/planner.hpp>
#include <reprise/detail/capture/proof.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/passes/attribution.hpp>
#include <reprise/detail/passes/copies.hpp>
#include <reprise/detail/passes/packer.hpp>
#include <reprise/detail/program/variants.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/guarded.hpp>
#include <reprise/detail/proof/replay.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Makes a program of a graph that was captured once, by other code.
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
  /// `arguments` are the inputs, then the outputs.
  static void adopt(Capture capture, Request<B> request, std::vector<View<B>> arguments,
                    Program& program, Bindings<B>& bindings) {
    if (Scope<B>::current() != nullptr) {
      throw CaptureError(
          "adopt was called inside a function that is being compiled; adopt the graph first, and "
          "call it there");
    }
    program.target = B::architecture(request.device);
    program.signature = declare(request, arguments);
    bindings.device = request.device;
    Streams<B>::synchronize_device(request.device);
    Adopter adopter(std::move(capture), std::move(request), std::move(arguments), program,
                    bindings);
    try {
      adopter.run();
    } catch (...) {
      try {
        adopter.put_back();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first says more
      }
      throw;
    }
  }

 private:
  /// For each argument, why it is copied. Empty for one that is patched.
  using Reasons = std::vector<std::string>;

  static Signature declare(const Request<B>& request, std::span<const View<B>> arguments) {
    Signature signature = declare_inputs(request.inputs, 1);
    for (const View<B>& output : arguments.subspan(signature.inputs.size())) {
      Parameter& parameter = signature.outputs.emplace_back(
          Parameter{request.output_names[signature.outputs.size()], output.dtype});
      for (const std::int64_t size : output.shape) parameter.shape.push_back({size, size});
    }
    require_distinct_names(signature.outputs, "outputs");
    return signature;
  }

  Adopter(Capture capture, Request<B> request, std::vector<View<B>> arguments, Program& program,
          Bindings<B>& bindings)
      : request_(std::move(request)),
        arguments_(std::move(arguments)),
        inputs_(request_.inputs.size()),
        program_(program),
        bindings_(bindings),
        stream_(Streams<B>::create(request_.device, 0)),
        fixed_(request_, bindings, *stream_),
        trace_{std::move(capture.graph), {}, merged(std::move(capture.allocations))} {
    bindings.kernels = std::move(capture.kernels);
    bindings.hold(std::move(capture.owner));
    note_host_nodes(trace_.graph, bindings);
    for (std::uint32_t i = 0; i < arguments_.size(); ++i) {
      const View<B>& view = arguments_[i];
      require_on_device(view, request_.device, text("'", parameter(i).name, "'"));
      if (i < inputs_) require_apart(i);
      initial_.push_back(contents_of(view, *stream_));
      const auto index = static_cast<std::uint32_t>(i < inputs_ ? i : i - inputs_);
      trace_.regions.push_back({i < inputs_ ? Source::input : Source::output, index, view.range()});
      if (i >= inputs_) trace_.outputs.push_back(view.shape);
    }
  }

  void run() {
    find_memory();
    Reasons reasons = evident_reasons();
    Judge judge([this] { return run_as_captured(); }, request_.tolerance);
    for (std::size_t i = 0; i < inputs_; ++i) {
      if (written_[i] && reasons[i].empty()) reasons[i] = "the graph writes to it";
    }
    settle(reasons, judge);
    put_back();

    Trace trace = trace_;
    const std::vector<Link> links = link(trace, reasons);
    Packer packer;
    packer.add(plan_trace(trace, links, fixed_, bindings_, nothing_passes));
    std::move(packer).finish(program_);
    program_.buffers = fixed_.ledger().buffers();
    for (std::size_t i = 0; i < reasons.size(); ++i) parameter(i).copied_because = reasons[i];
    initial_.resize(inputs_);
    program_.sample = Sample{0, std::move(initial_), request_.tolerance};
  }

  static bool nothing_passes(Address /*address*/) { return false; }

  Parameter& parameter(std::size_t i) const {
    return i < inputs_ ? program_.signature.inputs[i] : program_.signature.outputs[i - inputs_];
  }

  /// A call gives each input its own values.
  void require_apart(std::size_t input) const {
    const auto require = [&](const View<B>& other, const std::string& name) {
      if (!other.range().overlaps(arguments_[input].range())) return;
      throw ArgumentError(text("the input '", parameter(input).name, "' overlaps '", name,
                               "'; list the memory once"));
    };
    for (std::size_t i = 0; i < input; ++i) require(arguments_[i], parameter(i).name);
    for (const Declared<B>& buffer : request_.buffers) require(buffer.view, buffer.name);
  }

  /// Finds all that the graph can reach before it runs, so that what it writes can be put back.
  void find_memory() {
    plan_trace(trace_, links_by_address(trace_), fixed_, bindings_, nothing_passes);
    std::vector<Range> arguments;
    for (const View<B>& argument : arguments_) {
      const Range range = arguments.emplace_back(argument.range());
      const auto holds = [&](const View<B>& area) { return area.range().contains(range.base); };
      if (std::ranges::any_of(request_.scratch, holds)) fixed_.find(range.base, [] { return ""; });
    }
    const std::vector<Buffer> buffers = fixed_.ledger().buffers();
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const View<B>& view = bindings_.buffers[i];
      if (buffers[i].role == Role::scratch) {
        scratch_.push_back(view);
      } else if (buffers[i].name.empty()) {
        for (const Range& rest : uncovered(view.range(), arguments))
          undeclared_.push_back(part(view.storage, rest));
      }
    }
  }

  /// Also makes the other values.
  Reasons evident_reasons() {
    Reasons reasons(arguments_.size());
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const Range range = arguments_[i].range();
      const auto overlaps = [&](const View<B>& view) { return view.range().overlaps(range); };
      if (std::ranges::count_if(arguments_, overlaps) > 1 ||
          std::ranges::any_of(request_.buffers, overlaps, &Declared<B>::view)) {
        reasons[i] = "it shares memory with another argument, a weight or state";
      }
      if (fixed_.in_table(range)) reasons[i] = "device memory holds a pointer to it";
      if (i >= inputs_) continue;
      other_.push_back(make_sample(request_.inputs[i], range.bytes, {1, i}, Spread::wide));
      if (range.bytes != 0 && other_[i] == initial_[i])
        reasons[i] = "its sample is all zeros, which proves nothing";
    }
    return reasons;
  }

  /// Leaves in `reasons` the fewest copies that a replay proves.
  void settle(Reasons& reasons, Judge& judge) {
    const Reasons evident = reasons;
    const std::vector<Chain> chains = chains_of(trace_);
    std::vector<const Chain*> candidates;
    for (const Chain& chain : chains) {
      const auto is_free = [&](std::size_t i) { return evident[i].empty(); };
      if (!chain.open && std::ranges::all_of(chain.regions, is_free)) {
        candidates.push_back(&chain);
        continue;
      }
      for (const std::size_t i : chain.regions) {
        if (is_free(i)) reasons[i] = "a kernel gets the address just past it, which may be its end";
      }
    }
    const auto set = [&](const Chain* chain, const char* reason) {
      for (const std::size_t i : chain->regions) reasons[i] = reason;
    };
    constexpr const char* unproven =
        "a replay with it elsewhere differs, as when the graph uses its memory for more";

    if (!objection(reasons, judge)) return;
    for (const Chain* chain : candidates) set(chain, unproven);
    if (objection(reasons, judge)) {
      fixed_.keep_scratch_as_state();
      scratch_.clear();
      if (const auto found = objection(reasons, judge)) {
        throw CaptureError(text("a replay of the graph differs from its own run: ", *found,
                                "; list all that it carries from one run to the next as state"));
      }
    }
    for (const Chain* chain : candidates) {
      set(chain, "");
      if (objection(reasons, judge)) set(chain, unproven);
    }
  }

  std::vector<Link> link(Trace& trace, const Reasons& reasons) const {
    std::vector<Link> links = links_by_address(trace);
    for (std::size_t i = 0; i < reasons.size(); ++i) {
      if (!reasons[i].empty()) copy_argument(trace, links, i);
    }
    return links;
  }

  /// Fixed memory is where it was, so a trial needs no relocations for it.
  static Plan trial_plan(const Trace& trace, std::span<const Link> links) {
    return make_plan(trace, links, [](Word, Address) { return std::optional<BufferOffset>(); });
  }

  /// Runs the graph at its own addresses on the sample, and then on the other values.
  std::vector<Result> run_as_captured() {
    const Plan plan = trial_plan(trace_, {});
    written_.resize(inputs_);
    const auto run_on = [&](const std::vector<Bytes>& values) {
      put_back();
      replay<B>(plan, program_.signature, bindings_, arguments_, std::span(values).first(inputs_),
                {}, *stream_);
      fixed_.ledger().require_weights_unchanged();
      for (std::size_t i = 0; i < inputs_; ++i) {
        if (contents_of(arguments_[i], *stream_) != values[i]) written_[i] = true;
      }
    };
    run_on(initial_);
    std::vector<Result> results = results_in(arguments_);
    expected_undeclared_ = undeclared_contents();
    run_on(other_);
    return results;
  }

  /// What is wrong with a replay in which the arguments are elsewhere. Zeros go first,
  /// since a wrong guess may have a kernel take the filler for indices.
  std::optional<std::string> objection(const Reasons& reasons, Judge& judge) {
    Trace trace = trace_;
    const std::vector<Link> links = link(trace, reasons);
    const Plan plan = trial_plan(trace, links);
    for (const std::byte filler : {std::byte{0}, poison}) {
      put_back();
      for (const View<B>& area : scratch_) filled(area, filler, *stream_);
      bool patches = false;
      for (std::size_t i = 0; i < arguments_.size(); ++i) {
        if (!reasons[i].empty()) continue;
        patches = true;
        if (i < inputs_) {
          arguments_[i].upload(other_[i], *stream_);
        } else {
          filled(arguments_[i], filler, *stream_);
        }
      }
      const Guarded<B> fresh(arguments_, request_.scratch, filler, *stream_);
      replay<B>(plan, program_.signature, bindings_, fresh.views(),
                std::span(initial_).first(inputs_), {}, *stream_, filler);
      if (!fresh.is_intact()) return "it writes outside its arguments";
      // It may be a temporary that never repeats itself, which is no fault; but copying is safe.
      if (patches && undeclared_contents() != expected_undeclared_) return "other memory differs";
      if (auto found = judge.objection(results_in(fresh.views()))) return found;
    }
    return std::nullopt;
  }

  std::vector<Result> results_in(std::span<const View<B>> arguments) const {
    std::vector<Result> results;
    for (std::size_t i = inputs_; i < arguments.size(); ++i) {
      results.push_back({text("the output '", parameter(i).name, "'"), arguments[i].dtype,
                         contents_of(arguments[i], *stream_)});
    }
    fixed_.ledger().report_state(results);
    return results;
  }

  [[nodiscard]] std::vector<Bytes> undeclared_contents() const {
    std::vector<Bytes> contents;
    contents.reserve(undeclared_.size());
    for (const View<B>& view : undeclared_) contents.push_back(contents_of(view, *stream_));
    return contents;
  }

  void put_back() const {
    fixed_.ledger().restore_all();
    for (std::size_t i = 0; i < arguments_.size(); ++i) arguments_[i].upload(initial_[i], *stream_);
    B::synchronize(stream_->handle());
  }

  Request<B> request_;
  std::vector<View<B>> arguments_;
  std::size_t inputs_;
  Program& program_;
  Bindings<B>& bindings_;
  typename StreamState<B>::Ptr stream_;
  FixedMemory<B> fixed_;
  Trace trace_;                 // with a region for each argument
  std::vector<Bytes> initial_;  // what each argument held
  std::vector<Bytes> other_;    // other values for each input
  std::vector<View<B>> scratch_;
  std::vector<View<B>> undeclared_;  // state, but for the arguments in it
  std::vector<Bytes> expected_undeclared_;
  std::vector<bool> written_;  // for each input
};

}  // namespace reprise::detail
