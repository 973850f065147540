#pragma once

// What the recorder learns besides code. This header needs no CUPTI.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/config.hpp>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail::cuda {

/// While it lives, the recorder notes here a launch, copy or fill that this thread makes outside
/// any capture. An inner watch hides what it sees from an outer one.
class REPRISE_DETAIL_VISIBLE EscapeWatch {
 public:
  EscapeWatch() : outer_(std::exchange(current(), this)) {}
  EscapeWatch(const EscapeWatch&) = delete;
  EscapeWatch& operator=(const EscapeWatch&) = delete;
  ~EscapeWatch() { current() = outer_; }

  static EscapeWatch*& current() noexcept {
    static thread_local EscapeWatch* watch = nullptr;
    return watch;
  }

  /// Whether there is a recorder to note anything.
  static bool is_informed() noexcept { return informed(); }
  static void set_informed(bool value) noexcept { informed() = value; }

  std::string work;                          ///< Empty if there was none.
  std::unordered_set<const void*> recorded;  ///< The events that this thread has recorded.

 private:
  static std::atomic<bool>& informed() noexcept {
    static constinit std::atomic<bool> value{false};
    return value;
  }

  EscapeWatch* outer_;
};

/// The device memory that NVIDIA's libraries have allocated, such as cuFFT's tables.
class REPRISE_DETAIL_VISIBLE LibraryAllocations {
 public:
  static LibraryAllocations& instance() {
    static auto* const all = new LibraryAllocations;  // never destroyed: callbacks come until exit
    return *all;
  }

  /// `id` is that of `Location`, so an allocation that has been freed never matches another.
  void add(Address base, std::uint64_t id) {
    const std::scoped_lock lock(mutex_);
    ids_[base] = id;
  }

  [[nodiscard]] bool has(Address base, std::uint64_t id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = ids_.find(base);
    return found != ids_.end() && found->second == id;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Address, std::uint64_t> ids_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
