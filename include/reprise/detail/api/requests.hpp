#pragma once

// From the arguments of `compile` and `adopt` to a `Request`, and from an engine to an
// `Executable`.

#include <reprise/any_tensor.hpp>
#include <reprise/detail/api/arguments.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/capture/entry.hpp>
#include <reprise/detail/device/profiled.hpp>
#include <reprise/executable.hpp>
#include <reprise/outputs.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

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

/// The tensors that `call()` returns.
template <DeviceTag Tag, class Call>
std::vector<View<BackendOf<Tag>>> results_of(Call call) {
  std::vector<View<BackendOf<Tag>>> views;
  if constexpr (std::is_void_v<decltype(call())>) {
    call();
  } else {
    flatten<Tag>(call(), views);
  }
  return views;
}

/// Calls a function with each input as a tensor of its type.
template <DeviceTag Tag, class... Ts, class Callable>
auto call_typed(Callable& function, std::span<const View<BackendOf<Tag>>> inputs) {
  auto tensors = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::tuple<Tensor<Ts, Tag>...>(Inside::make<Tensor<Ts, Tag>>(inputs[Index])...);
  }(std::index_sequence_for<Ts...>{});
  return results_of<Tag>([&]() -> decltype(auto) { return std::apply(function, tensors); });
}

/// Calls a function with one span of all its inputs.
template <DeviceTag Tag, class Callable>
auto call_untyped(Callable& function, std::span<const View<BackendOf<Tag>>> inputs) {
  std::vector<AnyTensor<Tag>> tensors;
  tensors.reserve(inputs.size());
  for (const auto& input : inputs) tensors.push_back(Inside::make<AnyTensor<Tag>>(input, false));
  return results_of<Tag>(
      [&]() -> decltype(auto) { return function(std::span<const AnyTensor<Tag>>(tensors)); });
}

/// What `CompileOptions` and `AdoptOptions` share.
template <DeviceTag Tag, class Options>
Request<BackendOf<Tag>> request_from(const Options& options) {
  if (options.tolerance && !(std::isfinite(*options.tolerance) && *options.tolerance >= 0)) {
    throw ArgumentError(
        text("the tolerance is ", *options.tolerance, ", but must be 0 or more, and finite"));
  }
  Request<BackendOf<Tag>> request{.device = Device<Tag>().index(),
                                  .writes_no_variables = options.writes_no_variables,
                                  .optimize = options.optimize,
                                  .early_launch = options.early_launch,
                                  .tuning_progress = options.tuning_progress,
                                  .tolerance = options.tolerance,
                                  .metadata = options.metadata};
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

/// `options` are `CompileOptions`.
template <DeviceTag Tag, class Options>
Request<BackendOf<Tag>> compile_request(const typename Request<BackendOf<Tag>>::Work& function,
                                        const Options& options,
                                        const std::vector<InputRequest>& inputs) {
  Request<BackendOf<Tag>> request = request_from<Tag>(options);
  request.function = function;
  request.inputs = inputs;
  request.output_names = options.output_names;
  request.warm_up = options.warm_up;
  request.max_shapes = options.max_shapes;
  request.progress = options.progress;
  return request;
}

template <DeviceTag Tag, class Options>
Executable<Tag> compile_erased(const typename Request<BackendOf<Tag>>::Work& function,
                               const Options& options, const std::vector<InputRequest>& inputs) {
  const Profiled range("compile");
  return Inside::make<Executable<Tag>>(
      CaptureEntry<BackendOf<Tag>>::compile(compile_request<Tag>(function, options, inputs)));
}

/// `options` are `AdoptOptions`.
template <DeviceTag Tag, class Options>
Executable<Tag> adopt_erased(typename BackendOf<Tag>::ForeignGraph graph,
                             const NamedTensors<Tag>& inputs, const NamedTensors<Tag>& outputs,
                             const Options& options) {
  using B = BackendOf<Tag>;
  const Profiled range("adopt");
  Request<B> request = request_from<Tag>(options);
  std::vector<View<B>> arguments;
  for (const auto& [name, tensor] : inputs) {
    const Shape& shape = tensor.shape();
    request.inputs.push_back({name, tensor.dtype(), {shape.begin(), shape.end()}});
    arguments.push_back(Inside::of(tensor));
    if (std::ranges::count(options.in_place, name) == 0) continue;
    if (tensor.read_only())
      throw ArgumentError(text("the input '", name, "' is const, so it cannot be in place"));
    request.inputs.back().in_place = true;
  }
  for (const std::string& name : options.in_place) {
    if (std::ranges::count(request.inputs, name, &InputRequest::name) == 0)
      throw ArgumentError(text("AdoptOptions::in_place lists '", name, "', which is no input"));
  }
  for (const AnyTensor<Tag>& temporary : options.temporaries) {
    const Range bounds = request.temporaries.emplace_back(Inside::of(temporary).range());
    if (std::ranges::none_of(request.scratch, [&](const View<B>& area) {
          return area.range().base <= bounds.base && bounds.end() <= area.range().end();
        })) {
      throw ArgumentError(text("temporary ", request.temporaries.size() - 1,
                               " does not lie within one tensor of AdoptOptions::scratch"));
    }
  }
  for (const auto& [name, tensor] : outputs) {
    request.output_names.push_back(name);
    arguments.push_back(Inside::of(tensor));
  }
  return Inside::make<Executable<Tag>>(CaptureEntry<B>::adopt(graph, request, arguments));
}

}  // namespace reprise::inline REPRISE_ABI::detail
