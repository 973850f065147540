#pragma once

#include <reprise/any_tensor.hpp>
#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/program/input_request.hpp>
#include <reprise/dtype.hpp>
#include <reprise/input_info.hpp>

#include <string>
#include <utility>
#include <vector>

namespace reprise {

/// Declares an input to `compile` whose element type is known only at run time.
class AnyInputInfo {
 public:
  /// A tensor input: `AnyInputInfo{"x", DType::float32, {n, 3}}`.
  AnyInputInfo(std::string name, DType dtype, const std::vector<Extent>& shape)
      : inside_{std::move(name), dtype} {
    for (const Extent& extent : shape) inside_.shape.push_back(detail::Inside::of(extent));
  }

  /// The same declaration as an `InputInfo` or a `ScalarInfo`.
  template <InputDeclaration Info>
  AnyInputInfo(const Info& info) : inside_(detail::Inside::of(info)) {}

  /// An input that each call gives as a host value, as with `ScalarInfo`. Throws `ArgumentError`
  /// for a complex type.
  [[nodiscard]] static AnyInputInfo scalar(std::string name, DType dtype) {
    AnyInputInfo info(std::move(name), dtype, {});
    if (dtype == DType::complex64 || dtype == DType::complex128)
      info.refuse("cannot be a scalar of type ", dtype, "; declare a tensor of rank 0");
    info.inside_.scalar = true;
    return info;
  }

  /// As `InputInfo::sample`. Throws `ArgumentError` for a tensor of another type.
  template <DeviceTag Tag>
  [[nodiscard]] AnyInputInfo sample(const AnyTensor<Tag>& tensor) const {
    if (tensor.dtype() != inside_.dtype)
      refuse("is ", inside_.dtype, ", but its sample is ", tensor.dtype());
    AnyInputInfo info = *this;
    info.inside_.sample = tensor.to_bytes();
    return info;
  }
  template <Element T, DeviceTag Tag>
  [[nodiscard]] AnyInputInfo sample(const Tensor<T, Tag>& tensor) const {
    return sample(AnyTensor<Tag>(tensor));
  }

  /// As `InputInfo::in_place`. Throws `ArgumentError` for a scalar.
  [[nodiscard]] AnyInputInfo in_place() const {
    if (inside_.scalar) refuse("is a scalar, so it cannot be written in place");
    AnyInputInfo info = *this;
    info.inside_.in_place = true;
    return info;
  }

 private:
  friend detail::Inside;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... problem) const {
    throw ArgumentError(detail::text("input '", inside_.name, "' ", problem...));
  }

  detail::InputRequest inside_;
};

}  // namespace reprise
