#pragma once

#include <reprise/detail/capture/adopter.hpp>
#include <reprise/detail/capture/compiler.hpp>
#include <reprise/detail/capture/declarations.hpp>
#include <reprise/detail/capture/entry.hpp>
#include <reprise/detail/proof/backups.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Makes an engine of what `make(function, bindings, backups)` fills in.
template <Backend B, class Make>
std::shared_ptr<Engine<B>> make_engine(const Request<B>& request, const Signature& signature,
                                       Make make) {
  auto [function, bindings] = with_backups<B>(request.device, [&](Backups<B>& backups) {
    std::pair made{Function{.signature = signature}, Bindings<B>{request.device}};
    make(made.first, made.second, backups);
    return made;
  });
  auto engine = EngineList<B>::make(std::move(function), std::move(bindings), request.metadata);
  engine->prepare(opt_shape(signature), engine->current_stream());
  return engine;
}

template <Backend B>
std::shared_ptr<Engine<B>> CaptureEntry<B>::compile(const Request<B>& request) {
  if (Scope<B>::current() != nullptr) {
    throw CaptureError(
        "compile was called inside a function that is being compiled; compile the inner one "
        "first, and call it there");
  }
  const typename B::OnDevice on(request.device);
  return make_engine(request, declare_inputs(request.inputs, request.max_shapes),
                     [&](Function& function, Bindings<B>& bindings, Backups<B>& backups) {
                       Compiler<B>(request, function, bindings, backups).run();
                     });
}

template <Backend B>
std::shared_ptr<Engine<B>> CaptureEntry<B>::adopt(typename B::ForeignGraph graph,
                                                  const Request<B>& request,
                                                  std::span<const View<B>> arguments) {
  if (Scope<B>::current() != nullptr) {
    throw CaptureError(
        "adopt was called inside a function that is being compiled; adopt the graph first, and "
        "call it there");
  }
  const typename B::OnDevice on(request.device);
  const Capture capture = B::Graphs::read(graph);
  if (has_bodies(capture.graph)) throw CaptureError(capture_mistake::conditional);

  Signature signature = declare_inputs(request.inputs, 1);
  for (const View<B>& output : arguments.subspan(signature.inputs.size())) {
    Parameter& parameter = signature.outputs.emplace_back(
        Parameter{request.output_names[signature.outputs.size()], output.dtype});
    for (const std::int64_t size : output.shape) parameter.shape.push_back({size, size});
  }
  require_distinct_names(signature.outputs, "outputs");

  StreamRegistry<B>::synchronize_device(request.device);
  return make_engine(
      request, signature, [&](Function& function, Bindings<B>& bindings, Backups<B>& backups) {
        Adopter<B>(graph, capture, request, arguments, function, bindings, backups).run();
      });
}

}  // namespace reprise::inline REPRISE_ABI::detail
