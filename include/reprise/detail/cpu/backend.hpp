#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cpu/devices.hpp>
#include <reprise/detail/cpu/memory.hpp>
#include <reprise/detail/cpu/streams.hpp>

namespace reprise::inline REPRISE_ABI::detail {

namespace host {

struct Graphs;

/// Nothing that the host does beside a `cpu` capture can break it.
struct [[maybe_unused]] RelaxedCaptureMode {};

}  // namespace host

struct REPRISE_DETAIL_VISIBLE CpuBackend : host::Devices, host::Streams<>, host::Memory<> {
  using RelaxedCaptureMode = host::RelaxedCaptureMode;
  using Graphs = host::Graphs;
  using ForeignGraph = const Capture*;
};

static_assert(Backend<CpuBackend>);

}  // namespace reprise::inline REPRISE_ABI::detail
