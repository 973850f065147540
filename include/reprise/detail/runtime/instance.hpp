#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/device/stream_state.hpp>
#include <reprise/detail/passes/early_launch.hpp>
#include <reprise/detail/program/plan.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What changes from call to call, in one array so that a patch needs only an index.
class CallValues {
 public:
  /// `parameters` counts the inputs and outputs.
  explicit CallValues(std::size_t parameters) : slots_(first_parameter + parameters) {}

  /// For the inputs, then the outputs: an address, or a scalar's bits.
  std::uint64_t& operator[](std::size_t parameter) noexcept {
    return slots_[first_parameter + parameter];
  }

  void set_rest(Address arena, Draw draw) noexcept {
    slots_[0] = arena;
    slots_[1] = draw.seed;
    slots_[2] = draw.offset;
  }

  [[nodiscard]] const std::uint64_t* slots() const noexcept { return slots_.data(); }

  /// The slot that holds a relocation's value. Buffers have none, because their addresses never
  /// change.
  static std::uint32_t slot_of(const Relocation& relocation, std::size_t inputs) noexcept {
    switch (relocation.source) {
      case Source::arena:
        return 0;
      case Source::seed:
        return 1;
      case Source::draw:
        return 2;
      case Source::output:
        return first_parameter + static_cast<std::uint32_t>(inputs) + relocation.index;
      default:
        return first_parameter + relocation.index;
    }
  }

 private:
  static constexpr std::uint32_t first_parameter = 3;

  SmallVector<std::uint64_t, 24> slots_;
};

/// A plan that is ready to launch. Proofs, compiled executables and loaded ones all run through
/// this class. It is not thread-safe, and its device must be current.
template <Backend B>
class Instance {
 public:
  Instance(Plan plan, std::size_t inputs, const Bindings<B>& bindings)
      : plan_(std::move(plan)), kernels_(bindings.kernels) {
    if (plan_.tuning) launch_early(plan_.graph, *plan_.tuning, bindings.patched, kernels_);
    for (const Relocation& relocation : std::exchange(plan_.relocations, {})) {
      Bytes& params = plan_.graph.nodes[relocation.node].params;
      const auto addend = static_cast<std::uint64_t>(relocation.addend);
      if (relocation.source == Source::buffer) {
        write_at(params, relocation.offset,
                 address_of(bindings.buffers[relocation.index].view.data) + addend);
        continue;
      }
      if (!patches_.empty() && patches_.back().node == relocation.node)
        patches_.back().ends_node = false;
      patches_.push_back({&params[relocation.offset], addend, relocation.node,
                          CallValues::slot_of(relocation, inputs),
                          relocation.source == Source::scalar_high ? 32U : 0U});
    }
  }
  Instance(Instance&&) noexcept = default;  // a copy's patches would point into the original

  [[nodiscard]] const std::vector<Shape>& output_shapes() const noexcept { return plan_.outputs; }
  [[nodiscard]] std::uint64_t arena_bytes() const noexcept { return plan_.arena_bytes; }
  [[nodiscard]] std::uint64_t draws() const noexcept { return plan_.draws; }

  /// Builds the back end's instance, or patches those of its nodes whose words have changed.
  [[gnu::always_inline]] typename B::Graphs::Instance& prepare(const CallValues& values,
                                                               StreamState<B>& stream) {
    const std::uint64_t* slots = values.slots();
    std::uint64_t changes = 0;
    for (const Patch& patch : patches_) {
      changes |= patch.apply(slots);
      if (!patch.ends_node || std::exchange(changes, 0) == 0 || !native_) continue;
      // CUDA cannot patch some nodes, such as a 2D copy. The instance is then built again.
      if (!native_->patch(patch.node, plan_.graph.nodes[patch.node])) [[unlikely]]
        discard();
    }
    return native_ ? *native_ : build(stream);
  }

  [[gnu::always_inline]] void launch(const CallValues& values, StreamState<B>& stream) {
    auto& native = prepare(values, stream);
    const auto lock = stream.exclude_waits();
    native.launch(stream.handle());
  }

  /// Adds the work to the graph that `stream` is capturing.
  void add_to_capture(const CallValues& values, typename B::Stream stream, Capturer capturer) && {
    if (!plan_.graph.nodes.empty())
      B::Graphs::add_to_capture(stream, graph_for(values), kernels_, capturer);
  }

  /// The graph of one call. Do not launch the instance afterwards.
  const Graph& graph_for(const CallValues& values) {
    for (const Patch& patch : patches_) patch.apply(values.slots());
    return plan_.graph;
  }

 private:
  struct Patch {
    std::byte* word;
    std::uint64_t addend;
    std::uint32_t node;
    std::uint32_t slot;
    std::uint32_t shift;
    bool ends_node = true;

    /// Returns the bits that changed.
    std::uint64_t apply(const std::uint64_t* slots) const noexcept {  // NOLINT(*-use-nodiscard)
      const std::uint64_t value = (slots[slot] >> shift) + addend;
      const std::uint64_t before = read_at({word, 8}, 0);
      write_at({word, 8}, 0, value);
      return before ^ value;
    }
  };

  [[gnu::cold, gnu::noinline]] void discard() { native_.reset(); }

  [[gnu::noinline]] typename B::Graphs::Instance& build(StreamState<B>& stream) {
    typename B::Graphs::Instance built(plan_.graph, kernels_);
    const auto lock = stream.exclude_waits();
    built.upload(stream.handle());
    return native_.emplace(std::move(built));
  }

  std::vector<Patch> patches_;
  std::optional<typename B::Graphs::Instance> native_;
  Plan plan_;
  std::vector<KernelHandle> kernels_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
