#pragma once

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cubin/cubin.hpp>
#include <reprise/error.hpp>

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// The cubin behind each loaded module, which the driver will not give back. The recorder adds
/// the modules that other code loads, and `load` adds its own.
class REPRISE_DETAIL_VISIBLE CubinRegistry {
 public:
  using Image = std::shared_ptr<const Bytes>;

  struct Entry {
    Image image;
    CUcontext context = nullptr;
    CUmodule module = nullptr;  ///< Null until the recorder has learnt it, which may be never.
    std::optional<std::uint32_t> recorded_as{};
    bool from_library = false;  ///< One of NVIDIA's libraries loaded it.
  };

  static CubinRegistry& instance() {
    static auto* const images = new CubinRegistry;  // never destroyed: modules unload until exit
    return *images;
  }

  void add(Entry entry) {
    const std::scoped_lock lock(mutex_);
    entries_.push_back(std::move(entry));
  }

  void assign_module(const std::vector<std::uint32_t>& recorded, CUmodule module) {
    const std::scoped_lock lock(mutex_);
    for (Entry& entry : entries_) {
      if (std::find(recorded.begin(), recorded.end(), entry.recorded_as) != recorded.end()) {
        entry.module = module;
      }
    }
  }

  template <class Predicate>
  void forget_if(Predicate predicate) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, predicate);
  }

  /// Notes that the recorder saw this context being created, and so has seen every module in it.
  void note_context_created(CUcontext context) {
    const std::scoped_lock lock(mutex_);
    whole_.insert(context);
  }

  /// Sets the advice in the error for a kernel that has no image.
  void set_advice(std::string advice) {
    const std::scoped_lock lock(mutex_);
    advice_ = std::move(advice);
  }

  /// Forgets all that was recorded: once recording stops, CUDA could reuse a handle unnoticed.
  void stop_recording() {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [](const Entry& entry) { return entry.recorded_as.has_value(); });
    whole_.clear();
    textures_ = 0;
    advice_ = "the reprise::Recorder has been destroyed; keep it until after save";
  }

  void count_textures(int change) {
    const std::scoped_lock lock(mutex_);
    textures_ = std::max(0, textures_ + change);
  }

  /// How many texture and surface objects the recorder knows to be alive.
  [[nodiscard]] int textures() const {
    const std::scoped_lock lock(mutex_);
    return textures_;
  }

  /// The image of `module`, which holds `kernel`. Throws `CaptureError` rather than guess.
  [[nodiscard]] Image find(CUcontext context, CUmodule module, const std::string& kernel) const {
    const std::scoped_lock lock(mutex_);
    // Prefer the image that `load` added. The recorder has a copy of it too, but the driver had to
    // infer that one's length.
    Image found =
        only([&](const Entry& e) { return e.module == module && !e.recorded_as; }, kernel);
    if (!found) found = only([&](const Entry& e) { return e.module == module; }, kernel);
    if (!found && whole_.contains(context)) {
      // Search the context by the kernel's name. Skip modules loaded from files: they are trimmed
      // copies, with the same kernel names as their originals.
      const auto may_be = [&](const Entry& e) { return e.context == context && !is_from_file(e); };
      found = only(may_be, kernel);
    }
    if (!found) throw CaptureError(text("cannot save the kernel ", kernel, ": ", advice_));
    return found;
  }

  [[nodiscard]] bool is_from_library(const Image& image) const {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(entries_,
                               [&](const Entry& e) { return e.image == image && e.from_library; });
  }

 private:
  [[nodiscard]] bool is_from_file(const Entry& entry) const {
    return std::ranges::any_of(
        entries_, [&](const Entry& e) { return e.module == entry.module && !e.recorded_as; });
  }

  template <class Predicate>
  Image only(Predicate among, const std::string& kernel) const {
    Image found;
    for (const Entry& entry : entries_) {
      if (!among(entry) || !cubin_has_kernel(*entry.image, kernel)) continue;
      if (found && *found != *entry.image) {
        throw CaptureError(text("cannot save the kernel ", kernel,
                                ": several modules that were loaded together use that name; "
                                "leave CUDA_MODULE_LOADING unset, so that they load one by one"));
      }
      found = entry.image;
    }
    return found;
  }

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::set<CUcontext> whole_;
  int textures_ = 0;
  std::string advice_ =
      "no reprise::Recorder saw its code; make one at the top of main, and link reprise::recorder";
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
