#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/base/philox.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/buffer.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Storage;
template <Backend B>
class StorageRef;
template <Backend B>
class StreamState;
template <Backend B>
struct EventState;
template <Backend B>
struct View;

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

/// What some work does to a part of a storage.
struct Touch {
  Range range{};
  DType dtype = DType::uint8;
  Access access = Access::read_constant;
  Origin origin = Origin::declared;  ///< Only an executable's own buffers have any other.
};

/// A call of `while_loop` or `if_else`.
template <Backend B>
struct Statement {
  const View<B>& flag;
  std::optional<std::uint32_t> max_turns;  ///< None for a branch.
  std::function<void()> body;
  std::function<void()> otherwise{};
};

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

  /// Throws `CaptureError` if a kernel on `stream` would run at once, and be missing from the
  /// graph.
  static void forbid_escape(const StreamState<B>& stream) {
    if (in_capture() && !B::is_capturing(stream.handle())) [[unlikely]]
      throw CaptureError(
          text("the function launches a kernel on a stream that is not being captured. ",
               capture_mistake::escaped));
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
  virtual void use(Storage<B>& storage, const Touch& touch, StreamState<B>& stream) = 0;
  virtual void upload(void* target, std::span<const std::byte> source, DType dtype,
                      StreamState<B>& stream) = 0;
  virtual Draw draw(std::uint64_t count) = 0;
  /// Whether this scope captures `stream`, which was idle before, and so has no work pending.
  [[nodiscard]] virtual bool captures(const StreamState<B>& /*stream*/) const { return false; }

  /// Only a scope that captures is asked for this.
  virtual void capture(const Statement<B>& /*statement*/) {}

  virtual void note_record(const std::shared_ptr<EventState<B>>& /*event*/) {}
  virtual void note_wait(const std::shared_ptr<EventState<B>>& /*event*/) {}

  /// The pointer through which the host is to reach a pinned buffer.
  virtual std::byte* host_pointer(const View<B>& pinned) { return pinned.data; }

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

}  // namespace reprise::inline REPRISE_ABI::detail
