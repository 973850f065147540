#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/compile.hpp>
#include <reprise/detail/api/requests.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/executable.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// Describes to `adopt` the memory that a graph uses. Memory that is not listed counts as state,
/// and `save` refuses it unless a library owns it or `SaveOptions::undeclared_memory` is set.
template <DeviceTag Tag = gpu<>>
struct AdoptOptions {
  /// Memory that the graph only reads.
  NamedTensors<Tag> weights{};
  /// Memory that the graph writes, and that carries over from call to call.
  NamedTensors<Tag> state{};
  /// Memory whose contents mean nothing between calls, such as a framework's pool for the graph.
  /// Inputs and outputs may lie in it. All calls share it, so they run one at a time, and only its
  /// size is saved.
  std::vector<AnyTensor<Tag>> scratch{};
  /// How far a replay's floats may be from the first run's, as in `CompileOptions::tolerance`.
  std::optional<double> tolerance{};
  /// Keys and values of your choice, which are saved in the file.
  std::map<std::string, std::string> metadata{};

  /// Promises that no kernel writes to a `__device__` variable. With no `Recorder` that cannot be
  /// known, so without this promise calls take turns, unless all their kernels are reprise's own.
  bool writes_no_variables = false;

  /// The names of the inputs that the graph updates, as with `InputInfo::in_place`. Each call then
  /// writes to its argument. A write to any other input throws `CaptureError`, unless that input
  /// lies in scratch or in an output.
  std::vector<std::string> in_place{};

  /// These three are as in `CompileOptions`.
  bool optimize = false;
  bool early_launch = true;
  std::function<void(std::uint64_t done, std::uint64_t total)> tuning_progress{};
  /// The tensors that lie in `scratch`, which `optimize` otherwise counts as one. Those that had
  /// the same memory in turn may overlap. It promises that a kernel with a pointer into one of them
  /// uses that pointer for no other part of scratch.
  std::vector<AnyTensor<Tag>> temporaries{};
};

#if REPRISE_WITH_CUDA
/// Makes an executable of a graph that other code captured on the current device. `inputs` and
/// `outputs` are the memory that the graph was captured with, and the inputs must hold a valid
/// sample. Throws `ArgumentError` for a null graph or bad arguments, and `CaptureError` for a graph
/// that cannot be replayed faithfully.
///
/// `adopt` runs the graph several times, on the sample and on inputs of seeded floats and zero
/// integers. Each call patches an argument's address into the graph if a replay proved that safe,
/// and otherwise copies the argument; `signature()` says which. `adopt` waits for the device, and
/// leaves arguments and state as they were. The graph may then be destroyed, but its kernels, and
/// borrowed memory with no owner, must outlive the executable.
template <GpuTag Tag = gpu<>>
[[nodiscard]] Executable<Tag> adopt(cudaGraph_t graph, const NamedTensors<Tag>& inputs,
                                    const NamedTensors<Tag>& outputs,
                                    const AdoptOptions<Tag>& options = {}) {
  if (graph == nullptr) throw ArgumentError("adopt got a null graph; end the capture first");
  return detail::adopt_erased<Tag>(graph, inputs, outputs, options);
}
#endif

}  // namespace reprise::inline REPRISE_ABI
