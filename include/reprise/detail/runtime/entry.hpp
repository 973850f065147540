#pragma once

// The entry points from `Executable` into its engine. This header only declares them, so that a
// program which links reprise::compiled never compiles the engine. entry_definitions.hpp defines
// them.

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/detail/runtime/argument.hpp>
#include <reprise/detail/runtime/members.hpp>
#include <reprise/shape.hpp>
#include <reprise/signature.hpp>

#include <map>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What may be read of an engine without its definition. It lasts as long as the engine does.
template <Backend B>
struct EngineSummary {
  const Signature& signature;
  const std::map<std::string, std::string>& metadata;
  const std::vector<std::string>& output_names;  ///< These last as long as the process.
  Context<B>& context;
  int device;
};

template <Backend B>
struct RuntimeEntry {
  using Arguments = std::span<const Argument<B>>;

  static const EngineSummary<B>& summary(const Engine<B>& engine) noexcept;

  /// Queues a call, and allocates its outputs.
  static void call(Engine<B>& engine, Arguments inputs, std::span<View<B>> outputs,
                   StreamState<B>& stream);
  /// Queues a call into the caller's outputs.
  static void run(Engine<B>& engine, Arguments inputs, Arguments outputs, StreamState<B>& stream);

  static std::vector<Shape> output_shapes(const Engine<B>& engine, std::span<const Shape> inputs);
  static void prepare(Engine<B>& engine, std::span<const Shape> inputs, StreamState<B>& stream);

  static std::map<std::string, View<B>> named_buffers(const Engine<B>& engine, Role role);
  static void set_weight(Engine<B>& engine, const std::string& name, const View<B>& value,
                         StreamState<B>& stream);

  /// Engines for the same functions whose calls keep their order wherever they share state. Each is
  /// the one given if that does so already.
  static Engines<B> in_order(Engines<B> engines);
};

}  // namespace reprise::inline REPRISE_ABI::detail
