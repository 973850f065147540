#pragma once

// The way from `compile` and `adopt` in. See runtime/entry.hpp.

#include <reprise/detail/capture/request.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/detail/runtime/entry.hpp>

#include <memory>
#include <span>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
struct CaptureEntry {
  static std::shared_ptr<Engine<B>> compile(const Request<B>& request);

  /// `arguments` are the memory of the request's inputs, and then of its outputs.
  static std::shared_ptr<Engine<B>> adopt(typename B::ForeignGraph graph, const Request<B>& request,
                                          std::span<const View<B>> arguments);
};

}  // namespace reprise::inline REPRISE_ABI::detail
