#pragma once

// Running a program's sample: to record its outcomes for a file, and to check them.

#include <reprise/detail/base/crc32c.hpp>
#include <reprise/detail/program/buffers.hpp>
#include <reprise/detail/proof/contents.hpp>
#include <reprise/detail/proof/replay.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail {

/// One run of a sample, which leaves state as it was. No call may be queued meanwhile. While this
/// lives, another run's arguments are elsewhere.
template <Backend B>
class SampleRun {
 public:
  /// `buffers` and `memory` are the engine's, and any more that `save` has found.
  SampleRun(const Engine<B>& engine, const Sample& sample, std::span<const Buffer> buffers,
            std::span<const View<B>> memory, StreamState<B>& stream)
      : tolerance_(sample.tolerance), stream_(stream) {
    const Signature& signature = engine.program().signature;
    const Plan plan = engine.plan(sample.shape);
    const std::vector<std::int64_t> sizes = sizes_at(signature, sample.shape);
    std::vector<Bytes> samples;
    for (const Parameter& input : signature.inputs) {
      arguments_.push_back(View<B>::allocate(input_shape(input, sizes), input.dtype, stream));
      samples.push_back(repeated(sample.inputs[samples.size()], arguments_.back().bytes()));
    }
    for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
      arguments_.push_back(filled(
          View<B>::allocate(plan.outputs[i], signature.outputs[i].dtype, stream), poison, stream));
    }

    engine.order(stream);
    Backup backup{stream};
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      // A kernel can write to a variable by name.
      if (buffers[i].role == Role::state || buffers[i].variable) backup.add(memory[i]);
    }
    replay<B>(plan, signature, engine.bindings(), arguments_, samples, Draw{}, stream);

    for (std::size_t i = 0; i < plan.outputs.size(); ++i)
      observe(text("the output '", signature.outputs[i].name, "'"), arguments_[samples.size() + i]);
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Parameter& input = signature.inputs[i];
      if (input.in_place) observe(text("the input '", input.name, "'"), arguments_[i]);
    }
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (has_outcome(buffers[i])) observe(label(buffers[i]), memory[i]);
    }
  }

  [[nodiscard]] const std::vector<Outcome>& outcomes() const noexcept { return outcomes_; }

  /// Where this run first differs from `expected`, as text.
  [[nodiscard]] std::optional<std::string> difference_from(
      std::span<const Outcome> expected) const {
    for (std::size_t i = 0; i < outcomes_.size(); ++i) {
      if (expected[i].crc32c == outcomes_[i].crc32c) continue;
      const auto& [what, dtype] = observed_[i];
      if (!tolerance_) return what + " differs";
      if (auto found = difference({{what, dtype, expected[i].contents}},
                                  {{what, dtype, outcomes_[i].contents}}, tolerance_)) {
        return found;
      }
    }
    return std::nullopt;
  }

 private:
  /// Copies of state, kept on the device, and put back however the run ends.
  struct Backup {
    explicit Backup(StreamState<B>& on) : stream(on) {}
    Backup(const Backup&) = delete;
    Backup& operator=(const Backup&) = delete;
    ~Backup() {
      try {
        for (const auto& [state, copy] : copies) state.copy_from(copy, stream);
        B::synchronize(stream.handle());
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device is lost
      }
    }

    void add(const View<B>& state) {
      View<B> copy = View<B>::allocate(state.shape, state.dtype, stream);
      copy.copy_from(state, stream);
      copies.emplace_back(state, std::move(copy));
    }

    StreamState<B>& stream;
    std::vector<std::pair<View<B>, View<B>>> copies;
  };

  void observe(std::string what, const View<B>& view) {
    observed_.emplace_back(std::move(what), view.dtype);
    Outcome& outcome = outcomes_.emplace_back();
    for_each_piece(view, stream_, [&](Address /*base*/, const Bytes& piece) {
      outcome.crc32c = crc32c(piece, outcome.crc32c);
      if (tolerance_) outcome.contents.insert(outcome.contents.end(), piece.begin(), piece.end());
    });
  }

  std::optional<double> tolerance_;
  StreamState<B>& stream_;
  std::vector<View<B>> arguments_;
  std::vector<std::pair<std::string, DType>> observed_;
  std::vector<Outcome> outcomes_;
};

template <Backend B>
void verify(Engine<B>& engine) {
  Scope<B>::forbid_waiting();
  const Program& program = engine.program();
  if (!program.sample) {
    throw ArgumentError(
        "cannot verify: the file was saved without a sample; save it with SaveOptions::sample");
  }
  const Sample& sample = *program.sample;
  const Bindings<B>& bindings = engine.bindings();
  const typename B::OnDevice on(bindings.device);
  const auto stream = Streams<B>::create(bindings.device, 0);
  std::optional<std::string> found;
  engine.between_calls([&] {
    const auto run = [&] {
      return SampleRun<B>(engine, sample, program.buffers, bindings.buffers, *stream);
    };
    const SampleRun<B> first = run();
    found = sample.outcomes ? first.difference_from(*sample.outcomes)
                            : run().difference_from(first.outcomes());
  });
  if (!found) return;
  if (!sample.outcomes) {
    throw CaptureError(text("the executable fails its sample: ", *found,
                            " between two runs; set a tolerance if the cause is rounding"));
  }
  throw CaptureError(text(
      "the executable fails its saved sample: ", *found,
      ". If neither state nor weights have changed since loading, do not trust its results: the "
      "graph reads memory that the file lacks, or this GPU rounds in another order"));
}

}  // namespace reprise::detail
