#pragma once

// A function's first run is a capture, so that all the memory that it writes is found and backed up
// before anything runs. But a first run may do what no later one does, such as filling a table.
// That work must then be run for real, or the table would stay empty.

#include <reprise/detail/capture/link_fixed.hpp>
#include <reprise/detail/capture/tracer.hpp>
#include <reprise/detail/capture/trial.hpp>
#include <reprise/detail/passes/lay_out.hpp>

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace reprise::detail {

/// Runs a captured graph once at its own addresses.
template <Backend B>
void run_as_captured(const LiveTrace<B>& trace, const Bindings<B>& kernels, const Trial<B>& trial,
                     std::vector<View<B>> inputs, const TrialGround<B>& ground) {
  for (const StorageUse<B>& use : trace.outside) {
    if (!only_reads(use.touch.access) && !trace.touches_region(use.touch.range.base))
      ground.fixed.before_write(use);
  }
  const Plan plan = lower(link(trace, {}, [&](Word word, Address value, Effect effect) {
    if (trace.touches_region(value)) return std::optional<BufferOffset>();
    refuse_pageable<B>(value, effect,
                       [&] { return describe_node(trace.graph, word.node, kernels); });
    ground.fixed.before_use(value);
    return std::optional<BufferOffset>();
  }));
  trial.run_unplanned([&] {
    Replay<B>{plan, kernels, std::move(inputs), trial.values()}.run(ground.signature,
                                                                    ground.backups.stream());
  });
}

/// Takes the function through its first run.
template <Backend B>
void run_first(Tracer<B>& tracer, const std::vector<std::int64_t>& sizes,
               const TrialGround<B>& ground) {
  const Trial<B> trial(ground, sizes, 1);
  if (ground.request.warm_up) return trial.warm_up();

  StreamRegistry<B>::synchronize_device(ground.request.device);
  Bindings<B> kernels{ground.request.device};
  const LiveTrace<B> first = tracer.capture(sizes, 0, kernels.kernels, true);
  if (!first.partial && !first.keeps_tensors &&
      same_work(first, tracer.capture(sizes, 1, kernels.kernels))) {
    return;
  }
  run_as_captured(first, kernels, trial, tracer.inputs_at(sizes), ground);
  if (first.partial)
    on_failure([&] { trial.warm_up(); }, [&] { ground.fixed.custody().blame_all_exposed(); });
}

}  // namespace reprise::detail
