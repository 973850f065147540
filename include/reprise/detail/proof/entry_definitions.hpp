#pragma once

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/proof/entry.hpp>
#include <reprise/detail/proof/outcomes.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/error.hpp>

#include <optional>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
void ProofEntry<B>::verify(Engine<B>& engine) {
  Engine<B>::forbid_inside_compile();
  const std::optional<Sample>& sample = engine.function().sample;
  if (!sample) {
    throw ArgumentError(
        "cannot verify: the file was saved without a sample; save it with SaveOptions::sample");
  }
  const auto& saved = engine.saved_outcomes();
  const typename B::OnDevice on(engine.bindings().device);
  std::optional<std::string> found;
  engine.between_calls([&] {
    const auto run = [&] { return run_own_sample<B>(engine, *sample, engine.bindings()); };
    const SampleResult<B> first = run();
    found = saved ? first.difference_from(*saved, sample->tolerance)
                  : run().difference_from(first.outcomes, sample->tolerance);
  });
  if (!found) return;
  if (!saved) {
    throw CaptureError(text("the executable fails its sample: ", *found,
                            " between two runs; set a tolerance if the cause is rounding"));
  }
  throw CaptureError(text(
      "the executable fails its saved sample: ", *found,
      ". If neither state nor weights have changed since loading, do not trust its results: the "
      "graph reads memory that the file lacks, or this GPU rounds in another order"));
}

}  // namespace reprise::inline REPRISE_ABI::detail
