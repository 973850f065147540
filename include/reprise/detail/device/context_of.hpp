#pragma once

// From a tag to its devices.

#include <reprise/detail/base/tag_rules.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/backend_of.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/error.hpp>
#include <reprise/tags.hpp>

namespace reprise::inline REPRISE_ABI::detail {

template <DeviceTag Tag>
using ContextOf = Context<BackendOf<Tag>>;

/// Returns `ordinal` if `Tag` allows it.
template <DeviceTag Tag>
int ordinal_for(int ordinal) {
  if (Tag::ordinal != any_ordinal && ordinal != Tag::ordinal) {
    throw ArgumentError(text("the tag gpu<", Tag::ordinal, "> cannot name gpu:", ordinal,
                             "; use gpu<> for a device chosen at run time"));
  }
  return ordinal;
}

}  // namespace reprise::inline REPRISE_ABI::detail
