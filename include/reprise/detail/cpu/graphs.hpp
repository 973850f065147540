#pragma once

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/cpu/backend.hpp>
#include <reprise/detail/cpu/builtins.hpp>
#include <reprise/detail/cpu/kernel_names.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/detail/cpu/streams.hpp>
#include <reprise/detail/program/bodies.hpp>
#include <reprise/detail/program/graph_order.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::host {

struct Graphs : private Streams<> {
  static void begin_capture(Stream stream) {
    const auto lock = locked();
    if (stream->frontier.capturing()) throw CaptureError("the stream is already being captured");
    stream->frontier = {std::make_shared<OpenCapture>(), {}};
  }

  static const OpenCapture* begin_salvageable_capture(Stream stream, bool /*relaxed*/) {
    begin_capture(stream);
    const auto lock = locked();
    return stream->frontier.in.get();
  }

  static Capture salvage(const OpenCapture* open) {
    const auto lock = locked();
    Capture capture = open->capture;
    put_in_order(capture.graph);
    return capture;
  }

  /// Kernels are launched only through reprise here, which checks their stream itself.
  struct EscapeWatch {
    static bool is_informed() noexcept { return false; }
    std::string work;
  };

  static Capture end_capture(Stream stream) {
    auto lock = locked();
    const Frontier last = std::exchange(stream->frontier, {});
    if (!last.capturing()) throw CaptureError("the stream is not being captured");
    last.in->open = false;
    lock.unlock();

    Capture capture = std::move(last.in->capture);
    if (!last.in->kept.empty()) {
      capture.owner = std::make_shared<decltype(OpenCapture::kept)>(std::move(last.in->kept));
    }
    if (last.in->broken) throw CaptureError(capture_mistake::broken);
    std::vector<bool> joined(capture.graph.nodes.size());
    for (const Edge& edge : capture.graph.edges) joined[edge.from] = true;
    for (const std::uint32_t node : last.nodes) joined[node] = true;
    if (std::ranges::count(joined, false) != 0) throw CaptureError(capture_mistake::unjoined);
    put_in_order(capture.graph);
    return capture;
  }

  static Capture read(const Capture* graph) { return *graph; }

  static bool run_original(const Capture* graph, Stream stream) {
    Instance(graph->graph, graph->kernels).launch(stream);
    synchronize(stream);
    return true;
  }

  /// Appends `graph` to the stream's capture. Its roots wait for the stream's earlier work, and the
  /// stream's later work waits for its leaves.
  static void add_to_capture(Stream stream, const Graph& graph,
                             std::span<const KernelHandle> kernels, Capturer /*capturer*/) {
    std::vector<std::vector<std::uint32_t>> awaited(graph.nodes.size());
    std::vector<bool> is_last(graph.nodes.size(), true);
    for (const Edge& edge : graph.edges) {
      awaited[edge.to].push_back(edge.from);
      is_last[edge.from] = false;
    }
    const auto lock = locked();
    Frontier& frontier = stream->frontier;
    if (!frontier.capturing()) throw CaptureError(capture_mistake::broken);
    const auto first = static_cast<std::uint32_t>(frontier.in->capture.graph.nodes.size());
    std::vector<std::uint32_t> last;
    for (std::uint32_t n = 0; n < graph.nodes.size(); ++n) {
      for (std::uint32_t& node : awaited[n]) node += first;
      frontier.in->add(graph.nodes[n], kernel_of(graph.nodes[n], kernels),
                       awaited[n].empty() ? frontier.nodes : awaited[n]);
      if (is_last[n]) last.push_back(first + n);
    }
    if (!last.empty()) frontier.nodes = std::move(last);
  }

  static void add_marker(Stream stream, const Node& marker) { submit(stream, marker); }

  /// Runs its nodes one at a time, in an order that follows only the edges and differs from launch
  /// to launch. So a missing edge gives wrong results here, as it may on a GPU.
  class Instance {
   public:
    Instance(const Graph& graph, std::span<const KernelHandle> kernels)
        : outline_(std::make_shared<const Outline>(Outline{graph, Bodies(graph)})) {
      for (const Node& node : graph.nodes) {
        steps_.emplace_back(std::make_shared<const Node>(node), kernel_of(node, kernels));
      }
    }

    static void upload(Stream /*stream*/) noexcept {}

    bool patch(std::size_t number, const Node& node) {
      steps_[number].first = std::make_shared<const Node>(node);
      return true;
    }

    void launch(Stream stream) {
      stream->worker->push([steps = steps_, outline = outline_, seed = next_seed()] {
        follow_bodies(
            outline->graph, outline->bodies, outline->order(seed),
            [&](std::uint32_t n) {
              return *pointer_to(read_at(steps[n].first->params, 0)) != std::byte{0};
            },
            [&](std::uint32_t n) { run(*steps[n].first, steps[n].second); });
      });
    }

   private:
    /// What no patch changes.
    struct Outline {
      Graph graph;
      Bodies bodies;

      /// The deepest nodes go first, so that a body is finished once it is begun.
      [[nodiscard]] std::vector<std::uint32_t> order(std::uint64_t seed) const {
        return topological_order(graph.nodes.size(), graph.edges, [&](std::uint32_t node) {
          const std::uint32_t depth = bodies[node].depth + (bodies[node].first == node ? 0 : 1);
          return std::uint64_t{limits::bodies - depth} << 32 | philox({seed, 0}, node).x;
        });
      }
    };

    /// Counts the thread's launches, so that a program meets the same orders each time it runs.
    static std::uint64_t next_seed() {
      static thread_local std::uint64_t launches = 0;
      return launches++;
    }

    std::vector<std::pair<std::shared_ptr<const Node>, KernelHandle>> steps_;
    std::shared_ptr<const Outline> outline_;
  };

  static bool flag_difference(void* flag, const void* a, const void* b, std::size_t bytes,
                              Stream stream) {
    stream->worker->push([=] {
      if (std::memcmp(a, b, bytes) != 0) *static_cast<std::uint32_t*>(flag) = 1;
    });
    return true;
  }

  static bool undo_difference(void* target, const void* before, const void* after,
                              std::size_t bytes, Stream stream) {
    stream->worker->push([=] {
      const auto* old = static_cast<const std::byte*>(before);
      for (std::size_t at = 0; at < bytes; at += 4) {
        const std::size_t word = std::min<std::size_t>(4, bytes - at);
        if (std::memcmp(old + at, static_cast<const std::byte*>(after) + at, word) != 0)
          std::memcpy(static_cast<std::byte*>(target) + at, old + at, word);
      }
    });
    return true;
  }

  static std::vector<Range> parameters_of(KernelHandle /*kernel*/) { return {}; }
  static bool is_from_library(Address /*allocation*/) { return false; }
  static NamedVariables variables_named_by(std::span<const KernelHandle> /*kernels*/) { return {}; }
  static void raise_limits(const DeviceLimits& /*limits*/) {}

  static std::vector<Range> padded_parameters(KernelHandle /*kernel*/) { return {}; }

  static std::string kernel_name(KernelHandle kernel) {
    return static_cast<const IndexKernel*>(kernel)->functor->name();
  }

  /// The code of a functor cannot be read, so only reprise's own need no promise.
  static std::vector<KernelReach> reach_of(std::span<const KernelHandle> kernels, bool promised) {
    std::vector<KernelReach> all;
    for (const KernelHandle kernel : kernels)
      all.push_back(
          {.bounded = promised || kernel_name(kernel).starts_with("N" REPRISE_DETAIL_MANGLED)});
    return all;
  }

  static bool is_dead_address(Address /*word*/) { return false; }
  static bool has_textures() { return false; }
  static std::optional<KernelHandle> find_twin(std::span<const KernelHandle> /*kernels*/,
                                               KernelHandle /*kernel*/) {
    return std::nullopt;
  }
  static Range find_variable(ModuleHandle /*module*/, const std::string& /*name*/) { return {}; }
  static Range variable_at(std::span<const KernelHandle> /*kernels*/, Address /*address*/) {
    return {};
  }

  template <class Builtins = ElementTypes>
  static SavedCode save_code(std::span<const KernelHandle> kernels) {
    name_builtins(Builtins{});
    Code code;
    for (const KernelHandle kernel : kernels) {
      const auto& known = *static_cast<const IndexKernel*>(kernel);
      code.kernels.push_back({std::nullopt, KernelRegistry<>::instance().name_of(known)});
    }
    return {std::move(code)};
  }

  template <class Builtins = ElementTypes>
  static LoadedCode load_code(const Code& code) {
    name_builtins(Builtins{});
    LoadedCode loaded;
    for (const Kernel& kernel : code.kernels) {
      loaded.kernels.push_back(&KernelRegistry<>::instance().find(kernel.name));
    }
    return loaded;
  }

 private:
  static KernelHandle kernel_of(const Node& node, std::span<const KernelHandle> kernels) {
    const KernelOp* op = kernel_op(node);
    if (op == nullptr) return nullptr;
    const auto& kernel = *static_cast<const IndexKernel*>(kernels[op->kernel]);
    if (kernel.param_bytes != node.params.size()) {
      throw IncompatibleDevice(
          text("the cpu kernel '", KernelRegistry<>::instance().name_of(kernel), "' takes ",
               kernel.param_bytes, " bytes in this program, but ", node.params.size(),
               " in the file; its functor has changed, so save again"));
    }
    return &kernel;
  }
};

static_assert(GraphBackend<Graphs, NativeStream*>);

}  // namespace reprise::inline REPRISE_ABI::detail::host
