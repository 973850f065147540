#pragma once

// Checks a call's arguments against a signature. Messages are built only on failure.

#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/detail/runtime/argument.hpp>
#include <reprise/scalar.hpp>
#include <reprise/signature.hpp>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

namespace reprise::inline REPRISE_ABI::detail {

inline void check_count(const Signature& signature, std::size_t given) {
  const auto& inputs = signature.inputs;
  if (given == inputs.size()) [[likely]]
    return;
  if (given < inputs.size())
    refuse_call(signature, "argument '", inputs[given].name, "' is missing");
  refuse_call(signature, "got ", counted(given, "argument"), " for ",
              counted(inputs.size(), "input"));
}

/// Converts a host value to the element type of a scalar input, and returns its bits. Only a
/// conversion to a float may round. Throws `ArgumentError` for a value that the type cannot hold,
/// or a float given for an integer.
[[gnu::noinline]] inline std::uint64_t scalar_bits(const Signature& signature,
                                                   const Parameter& input, const Scalar& given) {
  std::optional<std::uint64_t> bits;
  std::visit(
      [&]<class From>(From value) {
        visit_dtype(input.dtype, [&]<class To>(To /*type*/) {
          const auto keep = [&](auto converted) {
            std::memcpy(&bits.emplace(), &converted, sizeof converted);
          };
          if constexpr (std::same_as<From, bool> || std::same_as<To, bool>) {
            if constexpr (std::same_as<From, To>) keep(value);
          } else if constexpr (FloatElement<To>) {
            using Wide = std::conditional_t<sizeof(To) == 8, double, float>;
            const To rounded(static_cast<Wide>(value));
            if (std::isinf(static_cast<Wide>(rounded)) == std::isinf(value)) keep(rounded);
          } else if constexpr (std::integral<To> && std::integral<From>) {
            if (std::in_range<To>(value)) keep(static_cast<To>(value));
          }
        });
        if (!bits) {
          refuse_call(signature, "argument '", input.name, "' is ", std::boolalpha, value,
                      ", which is no ", input.dtype);
        }
      },
      given);
  return bits.value_or(0);
}

template <Backend B>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_tensor(const Signature& signature,
                                                          const char* role,
                                                          const Parameter& parameter,
                                                          const Argument<B>& given, int device) {
  const auto problem = [&]() -> std::string {
    if (given.view == nullptr) return "is a host value, but must be a tensor";
    const View<B>& view = *given.view;
    if (!view.storage) return "has no storage: it was default-constructed or moved from";
    if (view.dtype != parameter.dtype)
      return text("is ", view.dtype, ", but must be ", parameter.dtype);
    if (view.device() == device) return "is const, but the call writes to it";
    return text("is on ", B::name, ':', view.device(), ", but must be on ", B::name, ':', device);
  };
  refuse_call(signature, role, " '", parameter.name, "' ", problem());
}

/// Checks all of a tensor but its shape. `role` is "argument" or "output".
template <Backend B>
inline void check_tensor(const Signature& signature, const char* role, const Parameter& parameter,
                         const Argument<B>& given, bool written, int device) {
  const View<B>* view = given.view;
  if (view == nullptr || !view->storage || view->dtype != parameter.dtype ||
      view->storage->device() != device || (written && given.read_only)) [[unlikely]] {
    refuse_tensor(signature, role, parameter, given, device);
  }
}

[[noreturn, gnu::cold]] inline void refuse_tensor_for_scalar(const Signature& signature,
                                                             const Parameter& input) {
  refuse_call(signature, "argument '", input.name, "' is a tensor, but must be a host value");
}

/// Checks a tensor that is given for a scalar input. That is allowed only inside `compile`, where a
/// function receives its own scalars as tensors of rank 0.
template <Backend B>
[[gnu::cold, gnu::noinline]] void check_scalar_tensor(const Signature& signature,
                                                      const Parameter& input,
                                                      const Argument<B>& given, int device) {
  if (Scope<B>::current() == nullptr) refuse_tensor_for_scalar(signature, input);
  check_tensor(signature, "argument", input, given, false, device);
  if (given.view->shape.rank() == 0) return;
  refuse_call(signature, "argument '", input.name, "' has shape ", given.view->shape,
              ", but a scalar must have rank 0");
}

}  // namespace reprise::inline REPRISE_ABI::detail
