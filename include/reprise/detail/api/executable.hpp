#pragma once

#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/stream_state.hpp>
#include <reprise/detail/runtime/entry.hpp>

#include <memory>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// What one copy of an `Executable` holds.
template <Backend B>
struct Caller {
  explicit Caller(std::shared_ptr<Engine<B>> made)
      : engine(std::move(made)), summary(&RuntimeEntry<B>::summary(*engine)) {}

  [[nodiscard]] StreamState<B>& calling_stream() const noexcept {
    // Other threads may be calling on the assigned stream, which a capture must not take over.
    const bool assigned = stream && Scope<B>::current() == nullptr;
    return assigned ? *stream : *summary->context.current_stream();
  }

  std::shared_ptr<Engine<B>> engine;
  const EngineSummary<B>* summary;
  typename StreamState<B>::Ptr stream{};  ///< Null for the current one.
};

/// file.hpp specialises this. It is a separate header because the file format is slow to compile
/// under nvcc.
template <class B>
struct Files {
  static_assert(sizeof(B) == 0,
                "reprise: save and load need #include <reprise/file.hpp>, and so does clone");
};

}  // namespace reprise::inline REPRISE_ABI::detail
