#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/capture/compiler.hpp>
#include <reprise/executable.hpp>
#include <reprise/input_info.hpp>
#include <reprise/outputs.hpp>
#include <reprise/tensor.hpp>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise {

/// What `compile` cannot see for itself.
template <DeviceTag Tag = gpu<>>
struct CompileOptions {
  /// Tensors that the function only reads. One that is not listed is a weight too, but unnamed.
  NamedTensors<Tag> weights{};
  /// Tensors that the function writes, and that carry over from call to call.
  NamedTensors<Tag> state{};
  /// Work areas whose contents mean nothing between calls. Each stream gets its own.
  std::vector<AnyTensor<Tag>> scratch{};
  /// One for each output; "output0" and so on by default.
  std::vector<std::string> output_names{};
  /// Runs the function eagerly before capturing each shape, for libraries that make plans.
  bool warm_up = false;
  /// For a function whose eager runs differ from each other, as sums of atomics do: how far a
  /// replay's floats may be from the eager ones, as a fraction of `max(1, |eager|)`.
  std::optional<double> tolerance{};
  /// Every shape is captured, so more than this many are refused at once.
  std::uint64_t max_shapes = std::uint64_t{1} << 20;
  /// Told how many shapes are done, up to 1,000 times. It may throw to stop the compile.
  std::function<void(std::uint64_t done, std::uint64_t total)> progress{};
  /// Any text, kept in the file.
  std::map<std::string, std::string> metadata{};
};

namespace detail {

template <class T>
inline constexpr bool is_outputs = false;
template <DeviceTag Tag>
inline constexpr bool is_outputs<Outputs<Tag>> = true;

/// Appends the tensors in what a function returned.
template <DeviceTag Tag, class Result>
void flatten(const Result& result, std::vector<View<BackendOf<Tag>>>& views) {
  if constexpr (is_outputs<Result>) {
    for (std::size_t i = 0; i < result.size(); ++i) flatten<Tag>(result[i], views);
  } else if constexpr (requires { result.shape(); }) {
    views.push_back(*to_argument<Tag>(result).view);
  } else if constexpr (requires { typename std::tuple_size<Result>::type; }) {
    std::apply([&](const auto&... parts) { (flatten<Tag>(parts, views), ...); }, result);
  } else {
    static_assert(
        std::ranges::range<Result>,
        "reprise: a compiled function returns nothing, tensors, or a tuple or vector of them");
    for (const auto& part : result) flatten<Tag>(part, views);
  }
}

template <DeviceTag Tag, class... Ts, class Function>
auto call_with_views(Function& function, std::span<const View<BackendOf<Tag>>> inputs) {
  auto tensors = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::tuple<Tensor<Ts, Tag>...>(Inside::make<Tensor<Ts, Tag>>(inputs[Index])...);
  }(std::index_sequence_for<Ts...>{});
  std::vector<View<BackendOf<Tag>>> results;
  if constexpr (std::is_void_v<decltype(std::apply(function, tensors))>) {
    std::apply(function, tensors);
  } else {
    flatten<Tag>(std::apply(function, tensors), results);
  }
  return results;
}

/// What `CompileOptions` and `AdoptOptions` share.
template <DeviceTag Tag, class Options>
Request<BackendOf<Tag>> request_from(const Options& options) {
  if (options.tolerance && !(std::isfinite(*options.tolerance) && *options.tolerance >= 0)) {
    throw ArgumentError(
        text("the tolerance is ", *options.tolerance, ", but must be 0 or more, and finite"));
  }
  Request<BackendOf<Tag>> request{.device = Device<Tag>().index(), .tolerance = options.tolerance};
  for (const auto& [name, tensor] : options.weights)
    request.buffers.push_back({name, Role::weight, Inside::of(tensor)});
  for (const auto& [name, tensor] : options.state) {
    if (tensor.read_only())
      throw ArgumentError(text("the state '", name, "' is const; declare it as a weight"));
    request.buffers.push_back({name, Role::state, Inside::of(tensor)});
  }
  for (const AnyTensor<Tag>& area : options.scratch) request.scratch.push_back(Inside::of(area));
  init<Tag>(request.device);
  return request;
}

template <DeviceTag Tag>
Executable<Tag> compile_erased(typename Request<BackendOf<Tag>>::Function function,
                               const CompileOptions<Tag>& options,
                               const std::vector<InputRequest>& inputs) {
  using B = BackendOf<Tag>;
  const Profiled range("compile");
  Request<B> request = request_from<Tag>(options);
  request.function = std::move(function);
  request.inputs = inputs;
  request.output_names = options.output_names;
  request.warm_up = options.warm_up;
  request.max_shapes = options.max_shapes;
  request.progress = options.progress;

  Program program;
  program.metadata = options.metadata;
  Bindings<B> bindings;
  Compiler<B>::compile(request, program, bindings);
  return Inside::make<Executable<Tag>>(
      std::make_shared<Engine<B>>(std::move(program), std::move(bindings)));
}

}  // namespace detail

/// A function of one tensor for each declared input.
template <class Function, class Tag, class... Infos>
concept Compilable = std::invocable<Function&, Tensor<typename Infos::value_type, Tag>&...>;

/// Captures what `function` queues on the current stream, and on streams forked from it, for the
/// current device.
///
/// The function runs many times here and never after, so host values in it are frozen. Some runs
/// are real, and a replay at other addresses must repeat their result; if not, this throws
/// `CaptureError`. It waits for the device, and leaves state and the generator as they were.
/// Until it returns, nothing else may write to the state and weights that it uses.
template <DeviceTag Tag = gpu<>, class Function, InputDeclaration... Infos>
  requires Compilable<Function, Tag, Infos...>
[[nodiscard]] Executable<Tag> compile(Function&& function, const CompileOptions<Tag>& options,
                                      const Infos&... inputs) {
  const auto erased = [&](auto views) {
    return detail::call_with_views<Tag, typename Infos::value_type...>(function, views);
  };
  return detail::compile_erased<Tag>(erased, options, {detail::Inside::of(inputs)...});
}

/// The same with default options.
template <DeviceTag Tag = gpu<>, class Function, InputDeclaration... Infos>
  requires Compilable<Function, Tag, Infos...>
[[nodiscard]] Executable<Tag> compile(Function&& function, const Infos&... inputs) {
  return compile<Tag>(std::forward<Function>(function), CompileOptions<Tag>{}, inputs...);
}

}  // namespace reprise
