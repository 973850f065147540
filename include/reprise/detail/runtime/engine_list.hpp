#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/config.hpp>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Engine;

/// The engines that are alive, so that a change to a weight can find all that read it.
template <Backend B>
class REPRISE_DETAIL_VISIBLE EngineList {
 public:
  /// Every engine is made here.
  template <class... Arguments>
  static std::shared_ptr<Engine<B>> make(Arguments&&... arguments) {
    auto engine = std::make_shared<Engine<B>>(std::forward<Arguments>(arguments)...);
    const std::scoped_lock lock(all().mutex);
    std::erase_if(all().engines, [](const auto& each) { return each.expired(); });
    all().engines.push_back(engine);
    return engine;
  }

  /// Calls `work(engines)`. Only one thread does so at a time, and no engine is added meanwhile.
  template <class Work>
  static void with_all(Work work) {
    std::vector<std::shared_ptr<Engine<B>>> alive;  // dropped after the lock
    const std::scoped_lock lock(all().mutex);
    for (const auto& each : all().engines) {
      if (auto engine = each.lock()) alive.push_back(std::move(engine));
    }
    work(std::as_const(alive));
  }

 private:
  struct All {
    std::mutex mutex;
    std::vector<std::weak_ptr<Engine<B>>> engines;
  };

  static All& all() {
    static auto* const shared = new All;  // never destroyed: global executables outlive statics
    return *shared;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
