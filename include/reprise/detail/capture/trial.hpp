#pragma once

#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/eager_scope.hpp>
#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/program/shapes.hpp>
#include <reprise/detail/proof/judge.hpp>
#include <reprise/detail/proof/run_sample.hpp>
#include <reprise/detail/proof/sample_values.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Runs the function, or a plan of it, for real on one shape's sample.
template <Backend B>
class Trial {
 public:
  /// Trials with different seeds have different samples, unless the user gave one.
  Trial(const Request<B>& request, const Signature& signature, FixedMemory<B>& fixed,
        Backups<B>& backups, std::vector<std::int64_t> sizes, std::uint64_t seed, Spread spread)
      : request_(request),
        signature_(signature),
        fixed_(fixed),
        backups_(backups),
        stream_(backups.stream()),
        sizes_(std::move(sizes)),
        draw_{seed, 1} {
    for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
      const Parameter& input = signature.inputs[i];
      const std::size_t bytes = View<B>::bytes_in(input_shape(input, sizes_), input.dtype);
      values_.push_back(make_sample(request.inputs[i], bytes, {~seed, i}, spread));
    }
  }

  /// Runs the function, and looks at no result.
  void warm_up() {
    run_function([](const Labelled<B>& /*result*/) {});
  }

  Results<B> run_eagerly() {
    Results<B> results;
    run_function(collecting(results, backups_));
    return results;
  }

  /// Runs a plan at fresh addresses, after poisoning `stale`, where a word that should have been
  /// relocated still points.
  Results<B> run(const Plan& plan, const Bindings<B>& bindings, std::span<const View<B>> stale) {
    for (const View<B>& memory : stale) filled(memory, poison, stream_);
    const auto arguments = allocate_arguments(signature_, sizes_, plan.outputs, stream_);
    const SampleSetup<B> setup = fixed_.setup(signature_);
    Results<B> results;
    run_sample<B>(
        setup, std::span(arguments).first(values_.size()), values_,
        [&] { return replay<B>(setup, plan, bindings, arguments, values_, draw_); },
        collecting(results, backups_));
    return results;
  }

 private:
  template <class Observe>
  void run_function(Observe observe) {
    const auto inputs = allocate_arguments(signature_, sizes_, {}, stream_);
    const auto work = [&] {
      // The function may launch on any stream, so only the whole device brackets it.
      StreamRegistry<B>::synchronize_device(request_.device);
      std::vector<View<B>> outputs;
      {
        const OnStream<B> on(stream_.lease());
        const EagerScope<B> scope(fixed_, inputs, draw_);
        outputs = request_.function(inputs);
      }
      StreamRegistry<B>::synchronize_device(request_.device);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const Parameter& input = signature_.inputs[i];
        if (!input.scalar && contents_of(inputs[i], stream_) != values_[i]) require_in_place(input);
      }
      return outputs;
    };
    run_sample<B>(fixed_.setup(signature_), inputs, values_, work, observe);
  }

  const Request<B>& request_;
  const Signature& signature_;
  FixedMemory<B>& fixed_;
  Backups<B>& backups_;
  StreamState<B>& stream_;
  std::vector<std::int64_t> sizes_;
  Draw draw_;
  std::vector<Bytes> values_;  // of each input
};

}  // namespace reprise::detail
