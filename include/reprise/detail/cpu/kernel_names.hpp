#pragma once

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/error.hpp>

#include <map>
#include <mutex>
#include <string>

namespace reprise::inline REPRISE_ABI::detail::host {

/// The names under which kernels are saved and found again.
template <class = void>
class REPRISE_DETAIL_VISIBLE KernelRegistry {
 public:
  static KernelRegistry& instance() {
    static auto* const names = new KernelRegistry;  // never destroyed: statics may load and save
    return *names;
  }

  /// This runs before `main`, where it cannot throw. So a name that is given to two functors is
  /// refused only when it is used.
  bool add(const std::string& name, const IndexKernel& kernel) {
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_.try_emplace(name, Entry{&kernel}).first->second;
    if (*entry.kernel->functor != *kernel.functor) entry.ambiguous = true;
    return true;
  }

  [[nodiscard]] std::string name_of(const IndexKernel& kernel) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, entry] : entries_) {
      if (*entry.kernel->functor == *kernel.functor && !entry.ambiguous) return name;
    }
    throw CaptureError(text("cannot save the cpu kernel of functor ", kernel.functor->name(),
                            ": give it a name of its own with REPRISE_REGISTER_KERNEL"));
  }

  [[nodiscard]] const IndexKernel& find(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(name);
    if (found == entries_.end() || found->second.ambiguous) {
      throw IncompatibleDevice(text("the file needs the cpu kernel '", name,
                                    "'; register exactly one functor under that name in this "
                                    "program, with REPRISE_REGISTER_KERNEL"));
    }
    return *found->second.kernel;
  }

 private:
  struct Entry {
    const IndexKernel* kernel;
    bool ambiguous = false;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::host
