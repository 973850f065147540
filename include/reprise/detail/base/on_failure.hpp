#pragma once

#include <reprise/detail/base/config.hpp>

#include <exception>

namespace reprise::inline REPRISE_ABI::detail {

/// Returns `work()`. If that throws, it runs `clean_up()` and throws the same again. An exception
/// from `clean_up` is dropped, since the first one names the cause.
template <class Work, class CleanUp>
auto on_failure(Work work, CleanUp clean_up) {
  try {
    return work();
  } catch (...) {
    try {
      clean_up();
    } catch (const std::exception&) {
      // See above.
    }
    throw;
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
