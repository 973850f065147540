#pragma once

// The way from `Executable::verify` in. See runtime/entry.hpp.

#include <reprise/detail/runtime/entry.hpp>

namespace reprise::inline REPRISE_ABI::detail {

template <Backend B>
struct ProofEntry {
  static void verify(Engine<B>& engine);
};

}  // namespace reprise::inline REPRISE_ABI::detail
