#pragma once

#include <reprise/any_input_info.hpp>
#include <reprise/any_tensor.hpp>
#include <reprise/detail/api/requests.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/executable.hpp>
#include <reprise/input_info.hpp>
#include <reprise/outputs.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// The options of `compile`, which include the roles of the tensors that the function uses.
template <DeviceTag Tag = gpu<>>
struct CompileOptions {
  /// Tensors that the function only reads. One that is not listed is an unnamed weight if the
  /// function reaches it only through const access, and otherwise unnamed state.
  NamedTensors<Tag> weights{};
  /// Tensors that the function writes, and that carry over from call to call.
  NamedTensors<Tag> state{};
  /// Memory whose contents mean nothing between calls. Each stream gets its own.
  std::vector<AnyTensor<Tag>> scratch{};
  /// A name for each output. The defaults are "output0", "output1" and so on.
  std::vector<std::string> output_names{};
  /// Runs the function eagerly before capturing each shape, for libraries such as cuFFT, which
  /// cannot make a plan during a capture.
  bool warm_up = false;
  /// How far a replay's floats may be from the eager run's, as a fraction of `max(1, |eager|)`. It
  /// applies only if eager runs differ from each other, as sums made with atomics do.
  std::optional<double> tolerance{};
  /// The most shapes that the inputs may allow. Every shape is captured, so `compile` refuses more
  /// before it starts.
  std::uint64_t max_shapes = std::uint64_t{1} << 20;
  /// `compile` calls this with the number of shapes done, up to 1,000 times. It may throw to stop
  /// the compile.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress{};
  /// Keys and values of your choice, which are saved in the file.
  std::map<std::string, std::string> metadata{};

  /// Promises that no kernel writes to a `__device__` variable. With no `Recorder` that cannot be
  /// known, so without this promise calls take turns, unless all their kernels are reprise's own.
  /// With `optimize` on `cpu`, it promises that every functor touches only tensors and pinned
  /// buffers, through pointers that are its members or lie in tensors of `uint64`, `int64` or
  /// `uint8`.
  bool writes_no_variables = false;
  /// Closes the gaps between kernels, with no change to any result. It times some schedules in
  /// which independent nodes run side by side and kernels launch early, and keeps the fastest. On a
  /// GPU it needs a `Recorder`.
  bool optimize = false;
  /// Lets `optimize` patch copies of kernels, so that each is launched while the last still runs.
  bool early_launch = true;
  /// `optimize` calls this with the number of schedules that it has timed. The count starts again
  /// for shapes that run other kernels. It may throw to stop the compile.
  std::function<void(std::uint64_t done, std::uint64_t total)> tuning_progress{};
};

/// A function that takes one tensor for each declared input.
template <class Function, class Tag, class... Infos>
concept Compilable = std::invocable<Function&, Tensor<typename Infos::value_type, Tag>&...>;

/// Makes an executable of the work that `function` queues on the current device's current stream,
/// and on streams forked from it. Throws `ArgumentError` for a bad declaration or option.
///
/// The function runs many times here and never after, so host values in it are frozen. Some runs
/// are eager, and a replay of the capture at other addresses must give their result; if not, this
/// throws `CaptureError`. `compile` waits for the device, and leaves state and the random generator
/// as they were. Until it returns, nothing else may write to the state and weights that it uses.
template <DeviceTag Tag = gpu<>, class Function, InputDeclaration... Infos>
  requires Compilable<Function, Tag, Infos...>
[[nodiscard]] Executable<Tag> compile(Function&& function, const CompileOptions<Tag>& options,
                                      const Infos&... inputs) {
  const auto erased = [&](auto views) {
    return detail::call_typed<Tag, typename Infos::value_type...>(function, views);
  };
  return detail::compile_erased<Tag>(erased, options, {detail::Inside::of(inputs)...});
}

/// The same with default options.
template <DeviceTag Tag = gpu<>, class Function, InputDeclaration... Infos>
  requires Compilable<Function, Tag, Infos...>
[[nodiscard]] Executable<Tag> compile(Function&& function, const Infos&... inputs) {
  return compile<Tag>(std::forward<Function>(function), CompileOptions<Tag>{}, inputs...);
}

/// The same for inputs whose number and types are known only at run time. `function` gets them all
/// as one span, in the order of `inputs`.
template <DeviceTag Tag = gpu<>, class Function,
          std::same_as<std::vector<AnyInputInfo>> Infos = std::vector<AnyInputInfo>>
  requires std::invocable<Function&, std::span<const AnyTensor<Tag>>>
[[nodiscard]] Executable<Tag> compile(Function&& function, const CompileOptions<Tag>& options,
                                      const Infos& inputs) {
  std::vector<detail::InputRequest> requests;
  requests.reserve(inputs.size());
  for (const AnyInputInfo& input : inputs) requests.push_back(detail::Inside::of(input));
  const auto erased = [&](auto views) { return detail::call_untyped<Tag>(function, views); };
  return detail::compile_erased<Tag>(erased, options, requests);
}

}  // namespace reprise::inline REPRISE_ABI

#if !REPRISE_COMPILED
#include <reprise/detail/capture/entry_definitions.hpp>
#endif
