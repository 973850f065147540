#pragma once

// What the tests of `optimize` share.

#include <reprise/compile.hpp>
#include <reprise/detail/program/precedence.hpp>
#include <reprise/detail/runtime/engine.hpp>

#include <cstdint>
#include <vector>

namespace reprise::test {

/// Optimizes with the widest order and every early launch, whether or not that is fast.
template <DeviceTag Tag, class Function>
Executable<Tag> compile_untimed(Function&& function, const CompileOptions<Tag>& options,
                                const std::vector<AnyInputInfo>& inputs) {
  std::vector<detail::InputRequest> requests;
  requests.reserve(inputs.size());
  for (const AnyInputInfo& input : inputs) requests.push_back(detail::Inside::of(input));
  const auto erased = [&](auto views) { return detail::call_untyped<Tag>(function, views); };
  auto request = detail::compile_request<Tag>(erased, options, requests);
  request.optimize = request.untimed = true;
  return detail::Inside::make<Executable<Tag>>(
      detail::CaptureEntry<detail::BackendOf<Tag>>::compile(request));
}

template <DeviceTag Tag>
detail::Plan plan_of(const Executable<Tag>& executable, std::uint64_t shape = 0) {
  return detail::Inside::of(executable).engine->plan(shape);
}

template <DeviceTag Tag>
detail::Tuning tuning_of(const Executable<Tag>& executable) {
  return plan_of(executable).tuning.value_or(detail::Tuning{.kept_because = "not optimized"});
}

template <DeviceTag Tag>
std::uint32_t critical_path_of(const Executable<Tag>& executable, std::uint64_t shape = 0) {
  return detail::critical_path(plan_of(executable, shape).graph);
}

}  // namespace reprise::test
