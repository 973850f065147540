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

namespace reprise::inline REPRISE_ABI {

/// Declares an input to `compile` whose element type is known only at run time.
class AnyInputInfo {
 public:
  /// Declares a tensor input: `AnyInputInfo{"x", DType::float32, {n, 3}}`.
  AnyInputInfo(std::string name, DType dtype, const std::vector<Extent>& shape)
      : inside_{std::move(name), dtype} {
    for (const Extent& extent : shape) inside_.shape.push_back(detail::Inside::of(extent));
  }

  /// Converts an `InputInfo` or a `ScalarInfo`.
  template <InputDeclaration Info>
  AnyInputInfo(const Info& info) : inside_(detail::Inside::of(info)) {}

  /// Declares an input that each call gives as a host value, as with `ScalarInfo`. Throws
  /// `ArgumentError` for a complex or storage-only type.
  [[nodiscard]] static AnyInputInfo scalar(std::string name, DType dtype) {
    AnyInputInfo info(std::move(name), dtype, {});
    if (dtype == DType::complex64 || dtype == DType::complex128 || is_storage_only(dtype))
      info.refuse("cannot be a scalar of type ", dtype, "; declare a tensor of rank 0");
    info.inside_.scalar = true;
    return info;
  }

  /// Gives the values that `compile` runs the function on, as `InputInfo::sample` does. Throws
  /// `ArgumentError` for a tensor of another type.
  template <DeviceTag Tag>
  [[nodiscard]] AnyInputInfo sample(const AnyTensor<Tag>& tensor) const {
    if (tensor.dtype() != inside_.dtype)
      refuse("is ", inside_.dtype, ", but its sample is ", tensor.dtype());
    AnyInputInfo info = *this;
    info.inside_.sample = tensor.to_bytes();
    return info;
  }
  /// The same for a typed tensor.
  template <Element T, DeviceTag Tag>
  [[nodiscard]] AnyInputInfo sample(const Tensor<T, Tag>& tensor) const {
    return sample(AnyTensor<Tag>(tensor));
  }

  /// Lets the function write to this input, as `InputInfo::in_place` does. Throws `ArgumentError`
  /// for a scalar.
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

}  // namespace reprise::inline REPRISE_ABI
