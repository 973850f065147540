#pragma once

// From a file to an engine that is known to work here.

#include <reprise/detail/package/bind.hpp>
#include <reprise/detail/package/entry.hpp>
#include <reprise/detail/proof/outcomes.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace reprise::detail {

/// Throws `IncompatibleDevice` unless a package suits a device of this architecture and size.
inline void require_fit(const Package& package, const std::string& device,
                        const std::string& architecture, int multiprocessors, bool allow_fewer) {
  if (package.target != architecture) {
    throw IncompatibleDevice(text("the file was saved for ", package.target, ", but ", device,
                                  " is ", architecture, "; load it on ", package.target,
                                  ", or compile and save it again here"));
  }
  if (allow_fewer || !package.context ||
      std::cmp_greater_equal(multiprocessors, package.context->multiprocessors))
    return;
  throw IncompatibleDevice(
      text("the file was saved on a GPU with ", package.context->multiprocessors,
           " multiprocessors, but ", device, " has ", multiprocessors,
           ", so a kernel whose blocks wait for each other could hang; compile and save it again "
           "here, or set LoadOptions::fewer_multiprocessors if none does"));
}

/// Replays the sample of an engine that nobody else knows yet.
template <Backend B>
SampleResult<B> check_sample(const FileReader& file, const Engine<B>& engine) {
  const typename Scope<B>::Suspended unobserved;
  const typename B::RelaxedCaptureMode relaxed;
  const Sample& sample = *engine.function().sample;
  constexpr const char* cause =
      "; the graph may use memory or code that the file lacks, so compile it again with all that "
      "it uses declared";
  try {
    SampleResult<B> result = run_own_sample(engine, sample, engine.bindings());
    if (const auto found = result.difference_from(*engine.saved_outcomes(), sample.tolerance))
      file.refuse(text("it fails its saved sample: ", *found, cause));
    return result;
  } catch (const CudaError& error) {
    throw CudaError(text("a file failed while its sample was replayed: ", error.what(), cause),
                    error.code());
  }
}

template <Backend B>
std::shared_ptr<Engine<B>> load_engine(const FileReader& file, const LoadRequest& request) {
  Scope<B>::forbid_waiting();
  const Package& package = file.package();
  const int device = request.device;
  require_fit(package, text(B::name, ':', device), B::architecture(device),
              B::multiprocessors(device), request.fewer_multiprocessors);

  const typename B::OnDevice on(device);
  if (package.context && package.context->limits != DeviceLimits{}) {
    const auto no_captures = StreamRegistry<B>::hold_off_captures();
    B::Graphs::raise_limits(package.context->limits);
  }
  const std::shared_ptr<Engine<B>> engine = bind<B>(file, device);
  const Function& function = engine->function();
  const std::uint64_t opt = opt_shape(function.signature);
  std::optional<typename Engine<B>::Built> built;
  if (request.verify && package.context && function.sample) {
    SampleResult<B> result = check_sample(file, *engine);
    if (function.sample->shape == opt)
      built.emplace(typename Engine<B>::Built{std::move(*result.instance), result.arena.storage});
  }
  engine->prepare(opt, engine->current_stream(), built ? &*built : nullptr);
  return engine;
}

}  // namespace reprise::detail
