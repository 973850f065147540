#pragma once

#include <reprise/detail/base/config.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/api/recorder.hpp>
#endif

namespace reprise::inline REPRISE_ABI {

/// Keeps the code of every GPU kernel that the process loads, so that `Executable::save` can
/// write it, and `optimize` and `clone` can read it. Make one before the first CUDA work, and keep
/// it until the last of those. Graph launches are slower while one lives. Destroying the last one
/// waits for every GPU in use, and no other thread may be calling CUDA then.
///
/// Making one does not fail. With no GPU, or with CUPTI taken by a profiler, `save` gives the
/// reason.
class Recorder {
 public:
#if REPRISE_WITH_CUDA
  Recorder() : recording_(detail::cuda::Recording::instance().acquire()) {}
  ~Recorder() { detail::release_recording(); }
#else
  Recorder() {}   // NOLINT(modernize-use-equals-default): a recorder is never "unused"
  ~Recorder() {}  // NOLINT(modernize-use-equals-default)
#endif
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Whether GPU code is being recorded.
  [[nodiscard]] bool is_recording() const noexcept { return recording_; }

 private:
  bool recording_ = false;
};

}  // namespace reprise::inline REPRISE_ABI
