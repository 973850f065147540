#pragma once

#include <reprise/adopt.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <functional>

namespace reprise::test {

/// Captures `work` as a framework would, and adopts the graph, which is gone when this returns.
template <class Tag>
Executable<Tag> adopt_work(const std::function<void()>& work, const NamedTensors<Tag>& inputs,
                           const NamedTensors<Tag>& outputs,
                           const AdoptOptions<Tag>& options = {}) {
  using Graphs = typename detail::BackendOf<Tag>::Graphs;
  const Stream<Tag> stream;
  Graphs::begin_capture(stream.native_handle());
  {
    const StreamGuard guard(stream);
    work();
  }
  detail::Capture capture = Graphs::end_capture(stream.native_handle());
#if REPRISE_WITH_CUDA
  if constexpr (GpuTag<Tag>) {
    return adopt<Tag>(static_cast<cudaGraph_t>(capture.owner.get()), inputs, outputs, options);
  } else  // NOLINT(readability-else-after-return): one branch is compiled
#endif
  {
    return detail::adopt_erased<Tag>(&capture, inputs, outputs, options);
  }
}

}  // namespace reprise::test
