#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/compile.hpp>
#include <reprise/detail/api/requests.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/executable.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise {

/// What `adopt` is told of the memory that a graph uses. What is left out counts as state, and is
/// saved whole with any unrelated data that shares its allocation.
template <DeviceTag Tag = gpu<>>
struct AdoptOptions {
  /// Memory that the graph only reads.
  NamedTensors<Tag> weights{};
  /// Memory that the graph writes, and that carries over from call to call.
  NamedTensors<Tag> state{};
  /// Memory whose contents mean nothing between calls, such as a framework's pool for the graph.
  /// Inputs and outputs may lie in it. Calls use it in turn, and only its size is saved.
  std::vector<AnyTensor<Tag>> scratch{};
  /// As in `CompileOptions`.
  std::optional<double> tolerance{};
  /// Any text, kept in the file.
  std::map<std::string, std::string> metadata{};
};

#if REPRISE_WITH_CUDA
/// Makes an executable of a graph that other code captured on the current device. `inputs` and
/// `outputs` are the memory that the graph was captured with, and the inputs hold a valid sample.
///
/// The graph runs several times here, also with seeded floats and zeros for integers in its inputs.
/// An argument is patched at each call if a replay proves that safe, and else copied; `signature()`
/// says which. It waits for the device, and leaves arguments and state as they were. The graph
/// may then be destroyed, but its kernels, and borrowed memory with no owner, must outlive the
/// executable.
template <GpuTag Tag = gpu<>>
[[nodiscard]] Executable<Tag> adopt(cudaGraph_t graph, const NamedTensors<Tag>& inputs,
                                    const NamedTensors<Tag>& outputs,
                                    const AdoptOptions<Tag>& options = {}) {
  if (graph == nullptr) throw ArgumentError("adopt got a null graph; end the capture first");
  return detail::adopt_erased<Tag>(graph, inputs, outputs, options);
}
#endif

}  // namespace reprise
