#pragma once

#include <reprise/detail/device/event_state.hpp>
#include <reprise/error.hpp>

#include <map>
#include <memory>

namespace reprise::inline REPRISE_ABI::detail {

/// Holds a function to the one use of events that a graph keeps: forking and joining its streams.
template <Backend B>
class EventRules {
 public:
  using Event = std::shared_ptr<EventState<B>>;

  void note_record(const Event& event) { records_[event] = false; }

  void note_wait(const Event& event) {
    const auto record = records_.find(event);
    if (record == records_.end()) {
      throw CaptureError(
          "the function waits for an event that it did not record, which its executable would not "
          "do; wait for it before the call");
    }
    record->second = true;
  }

  /// Once the function has returned.
  void require_joined() const {
    for (const auto& [event, awaited] : records_) {
      if (awaited || event.expired()) continue;
      throw CaptureError(
          "the function records an event that none of its streams waits for, which its executable "
          "would not do; record it before or after the call");
    }
  }

 private:
  /// Whether each event's latest record has been waited for.
  std::map<std::weak_ptr<EventState<B>>, bool, std::owner_less<>> records_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
