#pragma once

#include <reprise/detail/capture/eager_scope.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/replay.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Runs the function, or a plan of it, for real on one shape's sample, and gives what came of it.
/// State is restored after each run.
template <Backend B>
class Trial {
 public:
  /// Trials with different seeds have different samples, unless the user gave one.
  Trial(const Request<B>& request, const Signature& signature, FixedMemory<B>& fixed,
        StreamState<B>& stream, std::span<const std::int64_t> sizes, std::uint64_t seed,
        Spread spread)
      : request_(request), signature_(signature), fixed_(fixed), stream_(stream), draw_{seed, 1} {
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      const Parameter& input = signature.inputs[i];
      shapes_.push_back(input_shape(input, sizes));
      samples_.push_back(make_sample(request.inputs[i], View<B>::bytes_in(shapes_[i], input.dtype),
                                     {~seed, i}, spread));
    }
  }

  std::vector<Result> run_eagerly() {
    const std::vector<View<B>> inputs = allocate_inputs();
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].upload(samples_[i], stream_);
    // The function may launch on any stream, so only the whole device brackets it.
    Streams<B>::synchronize_device(request_.device);
    std::vector<View<B>> outputs;
    {
      const OnStream<B> on(stream_.lease());
      const EagerScope<B> scope(fixed_, inputs, draw_);
      outputs = request_.function(inputs);
    }
    Streams<B>::synchronize_device(request_.device);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Parameter& input = signature_.inputs[i];
      if (!input.scalar && contents_of(inputs[i], stream_) != samples_[i]) require_in_place(input);
    }
    return results_of(inputs, outputs);
  }

  /// Runs a plan at fresh addresses, after poisoning `stale`, where a word that should have been
  /// relocated still points.
  std::vector<Result> run(const Plan& plan, std::span<const DType> output_types,
                          const Bindings<B>& bindings, std::span<const StorageRef<B>> stale) {
    for (const StorageRef<B>& storage : stale) {
      if (storage) filled(bytes_view(storage), poison, stream_);
    }
    std::vector<View<B>> arguments = allocate_inputs();
    for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
      arguments.push_back(
          filled(View<B>::allocate(plan.outputs[i], output_types[i], stream_), poison, stream_));
    }
    replay<B>(plan, signature_, bindings, arguments, samples_, draw_, stream_);
    return results_of(arguments, std::span(arguments).subspan(samples_.size()));
  }

 private:
  std::vector<View<B>> allocate_inputs() {
    std::vector<View<B>> inputs;
    inputs.reserve(shapes_.size());
    for (std::size_t i = 0; i < shapes_.size(); ++i) {
      inputs.push_back(View<B>::allocate(shapes_[i], signature_.inputs[i].dtype, stream_));
    }
    return inputs;
  }

  std::vector<Result> results_of(std::span<const View<B>> inputs,
                                 std::span<const View<B>> outputs) {
    std::vector<Result> results;
    const auto report = [&](std::string what, const View<B>& view) {
      results.push_back({std::move(what), view.dtype, contents_of(view, stream_)});
    };
    for (std::size_t i = 0; i < outputs.size(); ++i) report(text("output ", i), outputs[i]);
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      const Parameter& input = signature_.inputs[i];
      if (input.in_place) report(text("the input '", input.name, "'"), inputs[i]);
    }
    fixed_.ledger().report_state(results);
    fixed_.ledger().restore_state();
    return results;
  }

  const Request<B>& request_;
  const Signature& signature_;
  FixedMemory<B>& fixed_;
  StreamState<B>& stream_;
  Draw draw_;
  std::vector<Shape> shapes_;
  std::vector<Bytes> samples_;
};

/// Holds replays to the function's eager result.
class Judge {
 public:
  /// `run_eagerly` is called once now, and a few times more if a replay ever differs.
  Judge(std::function<std::vector<Result>()> run_eagerly, std::optional<double> tolerance)
      : run_eagerly_(std::move(run_eagerly)), tolerance_(tolerance), expected_(run_eagerly_()) {}

  /// What is wrong with a replay's results, if anything.
  std::optional<std::string> objection(const std::vector<Result>& actual) {
    auto found = difference(expected_, actual);
    if (!found) return found;
    // Work that adds in any order can agree with itself by chance.
    for (; !wavers_ && reruns_ < 4; ++reruns_) wavers_ = difference(expected_, run_eagerly_());
    if (!wavers_) return found;
    if (tolerance_) return difference(expected_, actual, tolerance_);
    throw CaptureError(
        text("the function's result changes from run to run (", *wavers_,
             "), so no replay can be checked; if the cause is rounding, set "
             "CompileOptions::tolerance, else look for memory that is read before it "
             "is written"));
  }

 private:
  std::function<std::vector<Result>()> run_eagerly_;
  std::optional<double> tolerance_;
  std::vector<Result> expected_;
  std::optional<std::string> wavers_;
  int reruns_ = 0;
};

}  // namespace reprise::detail
