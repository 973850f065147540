#pragma once

#include <reprise/detail/base/trigger.hpp>
#include <reprise/detail/program/code.hpp>
#include <reprise/detail/program/footprint.hpp>
#include <reprise/detail/program/graph.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Who began a capture. reprise reads its own captures, and never runs them as they are.
enum class Capturer : std::uint8_t { reprise, other };

/// The graph operations that executables need from a back end. Each requires the stream's device to
/// be current.
template <class G, class Stream>
concept GraphBackend =
    requires(Stream stream, const Graph& graph, std::span<const KernelHandle> kernels,
             const Code& code, typename G::Instance instance, const Node& node) {
      G::begin_capture(stream);
      // `salvage` gives the work so far, also if the capture is broken. Call it before
      // `end_capture`. The flag lets libraries allocate and load code in the capture.
      { G::salvage(G::begin_salvageable_capture(stream, true)) } -> std::same_as<Capture>;
      // While one lives, it may learn of a kernel that this thread launches outside any capture.
      { typename G::EscapeWatch().work } -> std::convertible_to<std::string>;
      { G::EscapeWatch::is_informed() } -> std::same_as<bool>;  // of every launch, copy and fill
      { G::end_capture(stream) } -> std::same_as<Capture>;  // ends the capture even if it throws
      G::add_to_capture(stream, graph, kernels, Capturer::reprise);
      G::add_marker(stream, node);  // to a capture of reprise's

      requires std::constructible_from<typename G::Instance, const Graph&, decltype(kernels)>;
      instance.upload(stream);
      // Between patches the node's `params` may change, but must stay at one address. If `patch`
      // returns false, the caller must build a new instance.
      { instance.patch(std::size_t{}, node) } -> std::same_as<bool>;
      instance.launch(stream);

      // Queues work that sets a 32-bit flag to 1 if two ranges differ. False if the device cannot.
      {
        G::flag_difference(nullptr, nullptr, nullptr, std::size_t{}, stream)
      } -> std::same_as<bool>;

      // Queues work that copies the 4-byte words of `before` that differ in `after` to a target.
      {
        G::undo_difference(nullptr, nullptr, nullptr, std::size_t{}, stream)
      } -> std::same_as<bool>;

      {
        G::parameters_of(KernelHandle{})
      } -> std::same_as<std::vector<Range>>;                    // empty if not known
      { G::is_from_library(Address{}) } -> std::same_as<bool>;  // of an allocation's start
      { G::is_dead_address(Address{}) } -> std::same_as<bool>;  // a kernel gets it, and ignores it
      { G::variables_named_by(kernels) } -> std::same_as<NamedVariables>;
      // One of `kernels` that is certain to do just what another kernel does.
      { G::find_twin(kernels, KernelHandle{}) } -> std::same_as<std::optional<KernelHandle>>;
      // The flag is the caller's promise `writes_no_variables`.
      { G::reach_of(kernels, true) } -> std::same_as<std::vector<KernelReach>>;
      G::raise_limits(DeviceLimits{});
      { G::kernel_name(KernelHandle{}) } -> std::same_as<std::string>;  // for messages
      // The parameters of a kernel that may have bytes which nothing sets.
      { G::padded_parameters(KernelHandle{}) } -> std::same_as<std::vector<Range>>;
      { G::has_textures() } -> std::same_as<bool>;  // their handles look like any integer
      { G::save_code(kernels) } -> std::same_as<SavedCode>;
      { G::load_code(code) } -> std::same_as<LoadedCode>;
      { G::find_variable(ModuleHandle{}, std::string{}) } -> std::same_as<Range>;  // empty for none
      { G::variable_at(kernels, Address{}) } -> std::same_as<Range>;               // likewise
    };

/// A back end whose nodes run side by side, so that `optimize` has something to time.
template <class G, class Stream>
concept Tunable =
    requires(Stream stream, const Graph& graph, std::span<const KernelHandle> kernels) {
      // Runs the nodes one after another, and waits.
      {
        G::time_nodes(graph, kernels, stream)
      } -> std::same_as<std::vector<std::chrono::nanoseconds>>;
      // Patches each kernel that has a trigger, and takes the trigger from those that it cannot
      // patch.
      { G::load_patched(Code{}, std::span<std::optional<Trigger>>()) } -> std::same_as<LoadedCode>;
      // Loads patched copies. A kernel that cannot be patched gets null.
      { G::load_copies(kernels, Trigger{}) } -> std::same_as<LoadedCode>;
      // A copy and a fill, as `with_transfer_kernels` needs them, or no kernels.
      { G::load_transfer_kernels() } -> std::same_as<LoadedCode>;
    };

}  // namespace reprise::inline REPRISE_ABI::detail
