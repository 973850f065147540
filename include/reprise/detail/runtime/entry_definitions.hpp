#pragma once

#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/runtime/argument_checks.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/detail/runtime/guards.hpp>
#include <reprise/detail/runtime/shape_matcher.hpp>

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
const EngineSummary<B>& RuntimeEntry<B>::summary(const Engine<B>& engine) noexcept {
  return engine.summary();
}

template <Backend B>
void RuntimeEntry<B>::call(Engine<B>& engine, Arguments inputs, std::span<View<B>> outputs,
                           StreamState<B>& stream) {
  engine.call(inputs, outputs, stream);
}

template <Backend B>
void RuntimeEntry<B>::run(Engine<B>& engine, Arguments inputs, Arguments outputs,
                          StreamState<B>& stream) {
  const Signature& signature = engine.function().signature;
  if (outputs.size() != signature.outputs.size()) {
    refuse_call(signature, "got ", counted(outputs.size(), "output"), " for ",
                signature.outputs.size());
  }
  SmallVector<View<B>, 2> targets(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    check_tensor(signature, "output", signature.outputs[i], outputs[i], true,
                 engine.bindings().device);
    targets[i] = *outputs[i].view;
  }
  engine.call(inputs, targets, stream);
}

template <Backend B>
std::vector<Shape> RuntimeEntry<B>::output_shapes(const Engine<B>& engine,
                                                  std::span<const Shape> inputs) {
  const Function& function = engine.function();
  return checked_outline(function, check_shapes(function.signature, inputs)).outputs;
}

template <Backend B>
void RuntimeEntry<B>::prepare(Engine<B>& engine, std::span<const Shape> inputs,
                              StreamState<B>& stream) {
  engine.prepare(check_shapes(engine.function().signature, inputs), stream);
}

template <Backend B>
std::map<std::string, View<B>> RuntimeEntry<B>::named_buffers(const Engine<B>& engine, Role role) {
  std::map<std::string, View<B>> views;
  for (const LiveBuffer<B>& buffer : engine.bindings().buffers) {
    if (buffer.role == role && !buffer.name.empty()) views.emplace(buffer.name, buffer.view);
  }
  return views;
}

template <Backend B>
void RuntimeEntry<B>::set_weight(Engine<B>& engine, const std::string& name, const View<B>& value,
                                 StreamState<B>& stream) {
  const auto weights = named_buffers(engine, Role::weight);
  const auto found = weights.find(name);
  if (found == weights.end()) {
    throw ArgumentError(text("there is no weight named '", name, "'; the names are [",
                             join(weights, [](const auto& each) { return each.first; }), ']'));
  }
  const View<B>& target = found->second;
  if (value.dtype != target.dtype || value.shape != target.shape) {
    throw ArgumentError(
        text("weight '", name, "' is ", target.type(), ", but was given ", value.type()));
  }
  Engine<B>::overwrite(target, value, stream);
}

template <Backend B>
Engines<B> RuntimeEntry<B>::in_order(Engines<B> engines) {
  std::vector<Bindings<B>> guarded;
  guarded.reserve(engines.size());
  for (const auto& engine : engines) guarded.push_back(engine->bindings());
  add_guards<B>(guarded);
  for (std::size_t i = 0; i < engines.size(); ++i) {
    const Engine<B>& old = *engines[i];
    if (guarded[i].guards.size() == old.bindings().guards.size()) continue;
    engines[i] = EngineList<B>::make(old.function(), std::move(guarded[i]), old.summary().metadata,
                                     old.saved_outcomes(), old.arenas());
  }
  return engines;
}

}  // namespace reprise::inline REPRISE_ABI::detail
