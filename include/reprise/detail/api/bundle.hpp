#pragma once

#include <reprise/detail/api/executable.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/bundle_names.hpp>
#include <reprise/detail/runtime/entry.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// What one copy of a `Bundle` holds.
template <Backend B>
struct Callers {
  Members<B> members;
  /// For each function, its assigned stream, or null for the current one.
  std::vector<typename StreamState<B>::Ptr> streams;

  /// Checks functions that the caller has put together, and has their calls keep their order.
  void join() {
    if (const std::optional<std::string> fault = fault_in_names(members.names))
      throw ArgumentError(*fault);
    for (std::size_t i = 0; i < members.engines.size(); ++i) {
      if (device_of(i) == device_of(0)) continue;
      throw ArgumentError(text("the function '", members.names[i], "' is on ", B::name, ':',
                               device_of(i), ", but '", members.names[0], "' is on ", B::name, ':',
                               device_of(0), "; a bundle's functions share one device"));
    }
    members.engines = RuntimeEntry<B>::in_order(members.engines);
  }

  [[nodiscard]] int device_of(std::size_t function) const noexcept {
    return RuntimeEntry<B>::summary(*members.engines[function]).device;
  }

  /// The weights or the state of all the functions, under their `listed_names`.
  [[nodiscard]] std::map<std::string, View<B>> named_buffers(Role role) const {
    std::vector<NamedPlace> places;
    std::vector<View<B>> views;
    for (std::size_t i = 0; i < members.engines.size(); ++i) {
      for (const auto& [name, view] : RuntimeEntry<B>::named_buffers(*members.engines[i], role)) {
        places.push_back({members.names[i], name, view.range().base, view.dtype, view.shape});
        views.push_back(view);
      }
    }
    std::map<std::string, View<B>> listed;
    for (const auto& [name, i] : listed_names(places)) listed.emplace(name, views[i]);
    return listed;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
