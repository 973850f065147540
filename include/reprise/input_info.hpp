#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/program/input_request.hpp>
#include <reprise/dim.hpp>
#include <reprise/dtype.hpp>
#include <reprise/tensor.hpp>

#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// One axis of an input: a fixed size, or a `Dim`.
class Extent {
 public:
  template <std::integral Size>
  Extent(Size size) : inside_(static_cast<std::int64_t>(size)) {}
  Extent(Dim dim) : inside_(std::move(dim)) {}

 private:
  friend detail::Inside;

  std::variant<std::int64_t, Dim> inside_;
};

/// Declares a tensor input to `compile`: `InputInfo<float>{"x", {n, 3}}`.
template <Element T>
class InputInfo {
 public:
  using declared_type = T;
  using value_type = std::remove_const_t<T>;

  /// Declares an input with a name, and a fixed size or a `Dim` for each axis.
  InputInfo(std::string name, const std::vector<Extent>& shape)
      : inside_{std::move(name), dtype_of<T>} {
    for (const Extent& extent : shape) inside_.shape.push_back(detail::Inside::of(extent));
  }

  /// Declares an input that is named for its position: "arg0", "arg1".
  explicit InputInfo(const std::vector<Extent>& shape) : InputInfo("", shape) {}

  /// Declares an input with a fixed `Shape`, such as that of a tensor.
  template <std::same_as<Shape> Sizes>
  InputInfo(std::string name, const Sizes& shape)
      : InputInfo(std::move(name), std::vector<Extent>(shape.begin(), shape.end())) {}

  /// Gives the values that `compile` runs the function on, repeated or cut to fit each shape.
  /// Without them, floats are seeded values and integers are 0.
  template <Element U, DeviceTag Tag>
    requires(dtype_of<U> == dtype_of<T>)
  [[nodiscard]] InputInfo sample(const Tensor<U, Tag>& tensor) const {
    InputInfo info = *this;
    info.inside_.sample = AnyTensor<Tag>(tensor).to_bytes();
    return info;
  }

  /// Lets the function write to this input, and each call to its argument.
  [[nodiscard]] InputInfo in_place() const {
    InputInfo info = *this;
    info.inside_.in_place = true;
    return info;
  }

 private:
  friend detail::Inside;

  detail::InputRequest inside_;
};

/// Declares an input that each call gives as a host value. The function gets it as a tensor of rank
/// 0, so nothing that is computed from it is frozen.
template <Element T>
  requires std::integral<T> || FloatElement<T>
class ScalarInfo {
 public:
  using declared_type = T;
  using value_type = std::remove_const_t<T>;

  /// With no name, the input is named for its position: "arg0", "arg1".
  explicit ScalarInfo(std::string name = "") : inside_{std::move(name), dtype_of<T>, {}, true} {}

  /// Gives the value that `compile` runs the function on.
  [[nodiscard]] ScalarInfo sample(T value) const {
    ScalarInfo info = *this;
    const auto bytes = detail::bytes_of(value);
    info.inside_.sample.assign(bytes.begin(), bytes.end());
    return info;
  }

 private:
  friend detail::Inside;

  detail::InputRequest inside_;
};

/// An `InputInfo` or a `ScalarInfo`.
template <class Info>
concept InputDeclaration = std::same_as<Info, InputInfo<typename Info::declared_type>> ||
                           std::same_as<Info, ScalarInfo<typename Info::declared_type>>;

}  // namespace reprise::inline REPRISE_ABI
