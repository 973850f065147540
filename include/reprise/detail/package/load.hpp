#pragma once

// From a file to engines that are known to work here.

#include <reprise/detail/package/bind.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/proof/outcomes.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Replays the sample of an engine that nobody else knows yet, in `arena` if that has storage.
template <Backend B>
SampleResult<B> check_sample(const FileReader& file, const Engine<B>& engine,
                             const View<B>& arena) {
  const typename Scope<B>::Suspended unobserved;
  const typename B::RelaxedCaptureMode relaxed;
  const Function& function = engine.function();
  const Sample& sample = *function.sample;
  const std::string subject = file.package().bundle ? "its function '" + function.name + "'" : "it";
  constexpr const char* cause =
      "; the graph may use memory or code that the file lacks, so compile it again with all that "
      "it uses declared";
  try {
    SampleResult<B> result = run_own_sample(engine, sample, engine.bindings(), arena);
    if (const auto found = result.difference_from(*engine.saved_outcomes(), sample.tolerance))
      file.refuse(text(subject, " fails its saved sample: ", *found, cause));
    return result;
  } catch (const CudaError& error) {
    throw CudaError(text("a file failed while its sample was replayed: ", error.what(), cause),
                    error.code());
  }
}

/// Replays the samples if `verify` is set, and builds each function's `opt` shape for the current
/// stream. The stream gets the instances that replayed, and with them the arena that they point to,
/// since each node that is ever patched runs a little slower.
template <Backend B>
void check_and_prepare(const FileReader& file, const Engines<B>& engines, bool verify) {
  StreamState<B>& stream = engines.front()->current_stream();
  auto& allocator = Context<B>::of(stream.device()).allocator();
  const std::size_t reserved = allocator.stats().reserved.now;
  std::vector<std::optional<Instance<B>>> built(engines.size());
  View<B> arena;
  for (std::size_t i = 0; i < engines.size() && verify; ++i) {
    const Function& function = engines[i]->function();
    if (!function.sample) continue;
    SampleResult<B> result = check_sample(file, *engines[i], arena);
    arena = result.arena;
    if (function.sample->shape == opt_shape(function.signature))
      built[i].emplace(std::move(*result.instance));
  }
  // Backups of the state can be large. Freeing waits for the device, so a few pages stay cached.
  constexpr std::size_t worth_releasing = std::size_t{16} << 20;
  if (allocator.stats().reserved.now >= reserved + worth_releasing)
    allocator.release_retired_cache();

  typename Arenas<B>::Arena kept;  // until the lanes have it
  if (arena.storage)
    kept = engines.front()->arenas()->of(stream, std::make_shared<StorageRef<B>>(arena.storage));
  for (std::size_t i = 0; i < engines.size(); ++i) {
    engines[i]->prepare(opt_shape(engines[i]->function().signature), stream,
                        built[i] ? &*built[i] : nullptr);
  }
}

template <Backend B>
Engines<B> load_engines(const FileReader& file, std::span<const SavedFunction> functions,
                        const LoadRequest& request) {
  Scope<B>::forbid_waiting();
  const Package& package = file.package();
  const int device = request.device;
  const typename B::OnDevice on(device);
  if (package.context && package.context->limits != DeviceLimits{}) {
    const auto no_captures = StreamRegistry<B>::hold_off_captures();
    B::Graphs::raise_limits(package.context->limits);
  }
  Engines<B> engines = bind<B>(file, functions, device, request.early_launch);
  check_and_prepare<B>(file, engines, request.verify && package.context);
  return engines;
}

}  // namespace reprise::inline REPRISE_ABI::detail
