#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/runtime/argument.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// The results of one call: newly allocated tensors, which no later call touches. Asking for one
/// that is not there, or as the wrong type, throws `ArgumentError`.
template <DeviceTag Tag = gpu<>>
class Outputs {
  using View = detail::View<detail::BackendOf<Tag>>;

 public:
  /// The number of outputs.
  [[nodiscard]] std::size_t size() const noexcept { return inside_.size(); }

  /// An output by position, as an `AnyTensor`.
  [[nodiscard]] AnyTensor<Tag> operator[](std::size_t index) const {
    return detail::Inside::make<AnyTensor<Tag>>(inside_[checked(index)], false);
  }

  /// An output by position.
  template <Element T, std::integral Index>
  [[nodiscard]] Tensor<T, Tag> get(Index index) const {
    return detail::Inside::make<Tensor<T, Tag>>(
        inside_[checked(static_cast<std::size_t>(index), dtype_of<T>)]);
  }

  /// An output by its name in the signature: "output0" and so on, unless others were given.
  template <Element T>
  [[nodiscard]] Tensor<T, Tag> get(std::string_view name) const {
    const auto found = std::ranges::find(*names_, name);
    if (found == names_->end()) {
      throw ArgumentError(detail::text("there is no output named '", name, "'; the names are ",
                                       detail::join(*names_, std::identity{})));
    }
    return get<T>(found - names_->begin());
  }

  /// Converts a call's only output to a tensor. Throws `ArgumentError` unless there is exactly one.
  template <Element T, DeviceTag To>
    requires detail::Widens<Tag, To>
  operator Tensor<T, To>() const& {
    detail::require_outputs(size(), 1);
    return get<T>(0);
  }

  template <Element T, DeviceTag To>
    requires detail::Widens<Tag, To>
  operator Tensor<T, To>() && {
    detail::require_outputs(size(), 1);
    return detail::Inside::make<Tensor<T, To>>(std::move(inside_[checked(0, dtype_of<T>)]));
  }

 private:
  friend detail::Inside;

  Outputs(detail::Inside::Key /*key*/, const std::vector<std::string>& names)
      : inside_(names.size()), names_(&names) {}

  [[nodiscard]] std::size_t checked(std::size_t index) const {
    if (index >= size())
      detail::refuse_output("there is no output ", index, ": the call has ", size());
    return index;
  }

  [[nodiscard]] std::size_t checked(std::size_t index, DType wanted) const {
    const View& view = inside_[checked(index)];
    if (view.dtype != wanted)
      detail::refuse_output("output ", index, " is ", view.dtype, view.shape,
                            ", but was asked for as ", wanted);
    return index;
  }

  detail::SmallVector<View, 1> inside_;
  const std::vector<std::string>* names_;  // they last as long as the process
};

/// Returns all the outputs with their types: a tensor for one type, a tuple of tensors for several.
/// Throws `ArgumentError` if their number or types differ.
template <Element... Ts, DeviceTag Tag>
  requires(sizeof...(Ts) >= 1)
[[nodiscard]] auto as(const Outputs<Tag>& outputs) {
  detail::require_outputs(outputs.size(), sizeof...(Ts));
  if constexpr (sizeof...(Ts) == 1) {
    return outputs.template get<Ts...>(0);
  } else {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return std::tuple(outputs.template get<Ts>(Index)...);
    }(std::index_sequence_for<Ts...>{});
  }
}

}  // namespace reprise::inline REPRISE_ABI
