#pragma once

#include <reprise/detail/base/config.hpp>

#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// The one friend of the public types, through which the library reaches what they wrap.
struct Inside {
  template <class Public>
  static auto& of(Public& object) noexcept {
    return object.inside_;
  }

  /// A passkey that selects a private constructor, and keeps it from competing with the public
  /// ones.
  struct Key {};

  template <class Public, class... Parts>
  static Public make(Parts&&... parts) {
    return Public(Key{}, std::forward<Parts>(parts)...);
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
