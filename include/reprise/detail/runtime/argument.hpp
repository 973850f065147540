#pragma once

// A call's arguments, with their element types as values.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/scalar.hpp>
#include <reprise/signature.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace reprise::inline REPRISE_ABI::detail {

/// A tensor, or a host value.
template <Backend B>
struct Argument {
  const View<B>* view = nullptr;
  bool read_only = false;
  Scalar value{};
};

using ArgumentName = std::optional<std::string_view>;

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_call(const Signature& signature,
                                                        const Parts&... problem) {
  throw ArgumentError(text(problem..., "; the executable is ", signature));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_output(Parts... parts) {
  throw ArgumentError(text(parts...));
}

inline void require_outputs(std::size_t found, std::size_t wanted) {
  if (found == wanted) return;
  refuse_output("the call has ", found, " outputs, but is used as ", wanted,
                "; pick one with get<T>(index)");
}

/// Matches named and positional arguments to inputs: `order[i]` becomes the position of the
/// argument for input `i`. `order` has the size of `names`.
inline void match_names(const Signature& signature, std::span<const ArgumentName> names,
                        std::span<std::size_t> order) {
  const auto& inputs = signature.inputs;
  const auto has = [&](std::size_t i, const Parameter& input) {
    const ArgumentName& name = names[i];
    return name ? *name == input.name : i < inputs.size() && &input == &inputs[i];
  };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const ArgumentName& name = names[i]) {
      if (std::ranges::count(inputs, *name, &Parameter::name) != 0) continue;
      refuse_call(signature, "there is no argument named '", *name, "'");
    }
    if (i != 0 && names[i - 1])
      refuse_call(signature, "argument ", i, " has no name, but follows a named one");
  }
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    std::size_t found = 0;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!has(i, inputs[n])) continue;
      if (++found == 2) refuse_call(signature, "argument '", inputs[n].name, "' is given twice");
      if (n < order.size()) order[n] = i;
    }
    if (found == 0) refuse_call(signature, "argument '", inputs[n].name, "' is missing");
  }
}

}  // namespace reprise::inline REPRISE_ABI::detail
