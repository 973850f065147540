#pragma once

#include <reprise/detail/backend/graph_backend.hpp>
#include <reprise/detail/cpu/backend.hpp>
#include <reprise/detail/cpu/builtins.hpp>
#include <reprise/detail/cpu/kernel_names.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/detail/cpu/streams.hpp>
#include <reprise/detail/program/graph_order.hpp>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::detail::host {

struct Graphs : private Streams<> {
  static void begin_capture(Stream stream) {
    const auto lock = locked();
    if (stream->frontier.capturing()) throw CaptureError("the stream is already being captured");
    stream->frontier = {std::make_shared<OpenCapture>(), {}};
  }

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

  /// As a chain, which is how a `cpu` graph runs anyway.
  static void add_to_capture(Stream stream, const Graph& graph,
                             std::span<const KernelHandle> kernels) {
    for (const Node& node : graph.nodes) submit(stream, node, kernel_of(node, kernels));
  }

  class Instance {
   public:
    Instance(const Graph& graph, std::span<const KernelHandle> kernels, Stream /*stream*/) {
      for (const Node& node : graph.nodes) {
        steps_.emplace_back(std::make_shared<const Node>(node), kernel_of(node, kernels));
      }
    }

    bool patch(std::size_t number, const Node& node) {
      steps_[number].first = std::make_shared<const Node>(node);
      return true;
    }

    void launch(Stream stream) {
      stream->worker->push([steps = steps_] {
        for (const auto& [node, kernel] : steps) run(*node, kernel);
      });
    }

   private:
    std::vector<std::pair<std::shared_ptr<const Node>, KernelHandle>> steps_;
  };

  static std::string kernel_name(KernelHandle kernel) {
    return static_cast<const IndexKernel*>(kernel)->functor->name();
  }

  static bool has_textures() { return false; }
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
      code.kernels.push_back({std::nullopt, KernelNames::instance().name_of(known)});
    }
    return {std::move(code)};
  }

  template <class Builtins = ElementTypes>
  static LoadedCode load_code(const Code& code) {
    name_builtins(Builtins{});
    LoadedCode loaded;
    for (const Kernel& kernel : code.kernels) {
      loaded.kernels.push_back(&KernelNames::instance().find(kernel.name));
    }
    return loaded;
  }

 private:
  static KernelHandle kernel_of(const Node& node, std::span<const KernelHandle> kernels) {
    const auto* op = std::get_if<KernelOp>(&node.op);
    if (op == nullptr) return nullptr;
    const auto& kernel = *static_cast<const IndexKernel*>(kernels[op->kernel]);
    if (kernel.param_bytes != node.params.size()) {
      throw IncompatibleDevice(text("the cpu kernel '", KernelNames::instance().name_of(kernel),
                                    "' takes ", kernel.param_bytes, " bytes in this program, but ",
                                    node.params.size(),
                                    " in the file; its functor has changed, so save again"));
    }
    return &kernel;
  }
};

static_assert(GraphBackend<Graphs, NativeStream*>);

}  // namespace reprise::detail::host
