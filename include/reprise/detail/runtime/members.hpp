#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
class Engine;

template <Backend B>
using Engines = std::vector<std::shared_ptr<Engine<B>>>;

/// The functions of a bundle, or one executable with an empty name. They are on one device.
template <Backend B>
struct Members {
  std::vector<std::string> names;
  Engines<B> engines;

  /// Calls `step(number)` for each function, and adds its name to what that refuses.
  template <class Step>
  void for_each(Step step) const {
    for (std::size_t i = 0; i < engines.size(); ++i) {
      const auto message = [&](const Error& error) {
        return text(names[i].empty() ? "" : "the function '" + names[i] + "': ", error.what());
      };
      try {
        step(i);
      } catch (const CaptureError& error) {
        throw CaptureError(message(error));
      } catch (const ArgumentError& error) {
        throw ArgumentError(message(error));
      }
    }
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
