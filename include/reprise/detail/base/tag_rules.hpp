#pragma once

// Which tags may meet in one operation.

#include <reprise/tags.hpp>

namespace reprise::inline REPRISE_ABI::detail {

/// Both are `cpu`, or both are GPUs.
template <class A, class B>
concept SameKind = DeviceTag<A> && DeviceTag<B> && GpuTag<A> == GpuTag<B>;

/// The tags may name one device, so only a check at run time can tell.
template <class A, class B>
concept MayMatch = SameKind<A, B> && (A::ordinal == B::ordinal || A::ordinal == any_ordinal ||
                                      B::ordinal == any_ordinal);

/// Every device of `From` is a device of `To`, so the conversion is implicit.
template <class From, class To>
concept Widens = SameKind<From, To> && (From::ordinal == To::ordinal || To::ordinal == any_ordinal);

// The two checks below are assertions, not constraints, so that the compiler says why.

template <class A, class B>
constexpr void require_same_kind() {
  static_assert(SameKind<A, B>, "reprise: cpu and gpu objects cannot be mixed");
}

template <class A, class B>
constexpr void require_may_match() {
  require_same_kind<A, B>();
  static_assert(!SameKind<A, B> || MayMatch<A, B>,
                "reprise: the tags name different GPUs; copy the tensor to the right one");
}

}  // namespace reprise::inline REPRISE_ABI::detail
