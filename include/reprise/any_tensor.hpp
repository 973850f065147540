#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/dtype.hpp>
#include <reprise/tensor.hpp>

#include <cstddef>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// A `Tensor` whose element type, and whether it is const, are known only at run time.
template <DeviceTag Tag = gpu<>>
class AnyTensor {
  using B = detail::BackendOf<Tag>;
  using View = detail::View<B>;

 public:
  /// Makes a tensor with no storage, to be assigned to.
  AnyTensor() = default;

  /// Shares the tensor's storage.
  template <Element T, detail::MayMatch<Tag> From>
  explicit(!detail::Widens<From, Tag>) AnyTensor(const Tensor<T, From>& tensor)
      : inside_(detail::Inside::of(tensor)), read_only_(std::is_const_v<T>) {
    if (inside_.storage) detail::ordinal_for<Tag>(inside_.device());
  }

  /// Allocates a tensor whose elements are uninitialised. Throws `OutOfMemory` if there is no room.
  [[nodiscard]] static AnyTensor empty(DType dtype, const Shape& shape, Device<Tag> device = {}) {
    auto& stream = *detail::Context<B>::of(device.index()).current_stream();
    return {detail::Inside::Key{}, View::allocate_unwritten(shape, dtype, stream), false};
  }

  /// Makes a tensor from a copy of row-major elements on the host. Throws `ArgumentError` unless
  /// `bytes` has the size that `dtype` and `shape` need.
  [[nodiscard]] static AnyTensor from_bytes(std::span<const std::byte> bytes, DType dtype,
                                            const Shape& shape, Device<Tag> device = {}) {
    if (bytes.size() != View::bytes_in(shape, dtype)) {
      throw ArgumentError(detail::text("from_bytes got ", detail::counted(bytes.size(), "byte"),
                                       ", but ", dtype, shape, " takes ",
                                       View::bytes_in(shape, dtype)));
    }
    AnyTensor tensor = empty(dtype, shape, device);
    tensor.inside_.upload(bytes, tensor.inside_.current_stream());
    return tensor;
  }

  /// Wraps device memory from elsewhere, as `Tensor::borrow` does.
  [[nodiscard]] static AnyTensor borrow(void* pointer, DType dtype, const Shape& shape,
                                        std::shared_ptr<const void> owner = nullptr) {
    AnyTensor tensor;
    visit_dtype(dtype, [&]<class T>(T /*type*/) {
      tensor = Tensor<T, Tag>::borrow(static_cast<T*>(pointer), shape, std::move(owner));
    });
    return tensor;
  }

  /// Waits for the work that produces the elements, and copies their bytes to the host.
  [[nodiscard]] std::vector<std::byte> to_bytes() const {
    std::vector<std::byte> bytes(inside_.bytes());
    inside_.download(bytes.data(), inside_.current_stream());
    return bytes;
  }

  /// Returns a typed tensor that shares this storage. Throws `ArgumentError` if `T` is another
  /// type, or would drop const.
  template <Element T>
  [[nodiscard]] Tensor<T, Tag> as() const {
    if (dtype_of<T> != dtype() || (read_only_ && !std::is_const_v<T>)) {
      throw ArgumentError(detail::text("the tensor is ", read_only_ ? "const " : "", inside_.type(),
                                       ", but was asked for as ", dtype_of<T>));
    }
    return detail::Inside::make<Tensor<T, Tag>>(inside_);
  }

  /// Views the same bytes as elements of another type, as `Tensor::view` does.
  [[nodiscard]] AnyTensor view(DType dtype) const {
    return {detail::Inside::Key{}, inside_.reinterpret(dtype), read_only_};
  }

  /// Views the same elements in another shape. Throws `ArgumentError` if the counts differ.
  [[nodiscard]] AnyTensor reshape(const Shape& shape) const {
    return {detail::Inside::Key{}, inside_.reshape(shape), read_only_};
  }

  [[nodiscard]] DType dtype() const noexcept { return inside_.dtype; }
  [[nodiscard]] const Shape& shape() const noexcept { return inside_.shape; }
  /// The device that holds the elements. Throws `ArgumentError` if the tensor has no storage.
  [[nodiscard]] Device<Tag> device() const { return inside_.device(); }
  /// Whether it came from a tensor of const elements.
  [[nodiscard]] bool read_only() const noexcept { return read_only_; }

  /// Waits for the elements, and prints them as a `Tensor` does.
  friend std::ostream& operator<<(std::ostream& out, const AnyTensor& tensor) {
    return detail::print(out, tensor.inside_);
  }

 private:
  friend detail::Inside;

  AnyTensor(detail::Inside::Key /*key*/, View view, bool read_only)
      : inside_(std::move(view)), read_only_(read_only) {}

  View inside_{{}, nullptr, Shape{0}};
  bool read_only_ = false;
};

/// A list of tensors, each with a name.
template <DeviceTag Tag = gpu<>>
using NamedTensors = std::vector<std::pair<std::string, AnyTensor<Tag>>>;

}  // namespace reprise::inline REPRISE_ABI
