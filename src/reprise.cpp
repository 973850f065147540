// The library reprise::compiled: each entry point, for both kinds of device. It is one file because
// most of its cost is templates that the parts share. `Recorder` is not here, so that a program
// which only loads needs no CUPTI.

#include <reprise/detail/capture/entry_definitions.hpp>
#include <reprise/detail/device/backend_of.hpp>
#include <reprise/detail/package/entry_definitions.hpp>
#include <reprise/detail/proof/entry_definitions.hpp>
#include <reprise/detail/runtime/entry_definitions.hpp>

#include <filesystem>
#include <memory>

namespace reprise::inline REPRISE_ABI::detail {

static_assert(REPRISE_COMPILED, "reprise: compile this file with -DREPRISE_COMPILED=1");

#if !REPRISE_WITH_CUDA
// Without CUDA these can only fail, so their definitions are not worth compiling again.
template <>
std::shared_ptr<Engine<GpuBackend>> CaptureEntry<GpuBackend>::compile(
    const Request<GpuBackend>& /*request*/) {
  GpuBackend::require_devices();
}
template <>
std::shared_ptr<Engine<GpuBackend>> CaptureEntry<GpuBackend>::adopt(
    const Capture* /*graph*/, const Request<GpuBackend>& /*request*/,
    std::span<const View<GpuBackend>> /*arguments*/) {
  GpuBackend::require_devices();
}
template <>
Engines<GpuBackend> PackageEntry<GpuBackend>::load(const OpenFile& /*file*/,
                                                   const LoadRequest& /*request*/) {
  GpuBackend::require_devices();
}
template <>
Engines<GpuBackend> PackageEntry<GpuBackend>::clone(const Members<GpuBackend>& /*members*/) {
  GpuBackend::require_devices();
}
template <>
void PackageEntry<GpuBackend>::save_bundle(const Members<GpuBackend>& /*members*/,
                                           const std::filesystem::path& /*path*/,
                                           const SaveOptions& /*options*/) {
  GpuBackend::require_devices();
}
template <>
void PackageEntry<GpuBackend>::save(Engine<GpuBackend>& /*engine*/,
                                    const std::filesystem::path& /*path*/,
                                    const SaveOptions& /*options*/) {
  GpuBackend::require_devices();
}
template <>
void ProofEntry<GpuBackend>::verify(Engine<GpuBackend>& /*engine*/) {
  GpuBackend::require_devices();
}
#else
template struct CaptureEntry<GpuBackend>;
template struct PackageEntry<GpuBackend>;
template struct ProofEntry<GpuBackend>;
#endif
template struct RuntimeEntry<GpuBackend>;

template struct CaptureEntry<CpuBackend>;
template struct PackageEntry<CpuBackend>;
template struct ProofEntry<CpuBackend>;
template struct RuntimeEntry<CpuBackend>;

}  // namespace reprise::inline REPRISE_ABI::detail
