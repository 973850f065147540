#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace reprise::detail {

template <Backend B>
class Storage;
template <Backend B>
class StorageRef;
template <Backend B>
class StreamState;

/// How some work uses memory. Ordering streams needs only to know whether it reads or writes. The
/// finer distinctions tell `compile` what it may assume, and go from weakest to strongest.
enum class Access : std::uint8_t {
  read_constant,  ///< A read of what is known never to change, such as another executable's
                  ///< weights.
  read,
  write,           ///< It may write, as a kernel that is given a mutable pointer may.
  definite_write,  ///< It does write.
  state_write,     ///< A write to another executable's state, which needs no declaring.
};

constexpr bool only_reads(Access access) noexcept { return access <= Access::read; }

/// While it lives, intercepts the allocations, memory accesses and random draws of the thread that
/// made it. This is how `compile` observes a function without this layer depending on it.
template <Backend B>
class REPRISE_DETAIL_VISIBLE Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  static Scope* current() noexcept { return slot(); }
  static bool in_capture() noexcept { return slot() != nullptr && slot()->capturing_; }

  /// Throws `CaptureError` in a capture. Call it before anything that makes the host wait for the
  /// device.
  static void forbid_waiting() {
    if (in_capture()) [[unlikely]]
      throw CaptureError(capture_mistake::waited);
  }

  /// While it lives, the thread has no scope, so a scope can do work of its own unobserved.
  class Suspended {
   public:
    Suspended() : scope_(std::exchange(slot(), nullptr)) {}
    Suspended(const Suspended&) = delete;
    Suspended& operator=(const Suspended&) = delete;
    ~Suspended() { slot() = scope_; }

   private:
    Scope* scope_;
  };

  virtual StorageRef<B> allocate(std::size_t bytes, StreamState<B>& stream) = 0;
  virtual void use(Storage<B>& storage, DType dtype, StreamState<B>& stream, Access access) = 0;
  virtual void upload(void* target, std::span<const std::byte> source, DType dtype,
                      StreamState<B>& stream) = 0;
  virtual Draw draw(std::uint64_t count) = 0;
  /// Reports that the work being queued cannot be saved to a file, and why.
  virtual void note_unsavable(const std::string& /*why*/) {}

 protected:
  explicit Scope(bool capturing) : capturing_(capturing), outer_(std::exchange(slot(), this)) {}
  ~Scope() { slot() = outer_; }

 private:
  static Scope*& slot() noexcept {
    static thread_local Scope* scope = nullptr;
    return scope;
  }

  bool capturing_;
  Scope* outer_;
};

}  // namespace reprise::detail
