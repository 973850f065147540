#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/print.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/device.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>
#include <reprise/stream.hpp>
#include <reprise/tags.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <ostream>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI {

/// Dense, row-major elements on a device. Copies, slices and reshapes share storage, as pointers
/// do: `Tensor<const T>` is the one that cannot write.
///
/// Storage remembers the streams that used it. Every library call, and `data`, orders its stream
/// after earlier work on the storage that it conflicts with, and freed storage is not reused until
/// that work is done. So a tensor can be passed between streams, or dropped, at any time.
template <Element T, DeviceTag Tag = gpu<>>
class Tensor {
  using B = detail::BackendOf<Tag>;
  using View = detail::View<B>;
  static constexpr auto access = std::is_const_v<T> ? detail::Access::read : detail::Access::write;

 public:
  using value_type = std::remove_const_t<T>;

  /// Makes a tensor with no storage, to be assigned to. Using it throws `ArgumentError`.
  Tensor() : inside_{{}, nullptr, Shape{0}, dtype_of<T>} {}

  /// Adds const, or converts `gpu<N>` to `gpu<>`. Converting `gpu<>` to `gpu<N>` is explicit, and
  /// throws `ArgumentError` for another device.
  template <Element U, detail::MayMatch<Tag> From>
    requires std::same_as<T, U> || std::same_as<T, const U>
  explicit(!detail::Widens<From, Tag>) Tensor(const Tensor<U, From>& other)
      : Tensor(detail::Inside::Key{}, detail::Inside::of(other)) {}

  /// Makes a tensor from a copy of `values`, which may be freed as soon as this returns. Throws
  /// `ArgumentError` unless their number matches `shape`.
  [[nodiscard]] static Tensor from_host(std::span<const value_type> values, const Shape& shape,
                                        Device<Tag> device = {}) {
    if (std::cmp_not_equal(values.size(), shape.count())) {
      throw ArgumentError(detail::text("from_host got ", detail::counted(values.size(), "value"),
                                       ", but shape ", shape, " holds ", shape.count()));
    }
    auto& stream = *detail::Context<B>::of(device.index()).current_stream();
    View view = View::allocate(shape, dtype_of<T>, stream);
    view.upload(std::as_bytes(values), stream);
    return {detail::Inside::Key{}, std::move(view)};
  }

  /// The same from a braced list.
  [[nodiscard]] static Tensor from_host(std::initializer_list<value_type> values,
                                        const Shape& shape, Device<Tag> device = {}) {
    return from_host(std::span(values), shape, device);
  }

  /// The same from a `std::vector<bool>`, which does not convert to a span.
  template <std::same_as<std::vector<bool>> Bits>
    requires std::same_as<value_type, bool>
  [[nodiscard]] static Tensor from_host(const Bits& values, const Shape& shape,
                                        Device<Tag> device = {}) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_host(std::span(reinterpret_cast<const bool*>(bytes.data()), bytes.size()), shape,
                     device);
  }

  /// Wraps device memory from elsewhere, and assumes that earlier work on it is on the current
  /// stream. `owner` is dropped once the tensor's copies are gone and their queued work has
  /// finished. Without an owner, the caller must keep the memory until then. Throws `ArgumentError`
  /// for a pointer that is null or misaligned, or that the device cannot access.
  [[nodiscard]] static Tensor borrow(T* pointer, const Shape& shape,
                                     std::shared_ptr<const void> owner = nullptr) {
    const detail::Range range{detail::address_of(pointer), View::bytes_in(shape, dtype_of<T>)};
    if ((pointer == nullptr && range.bytes != 0) || range.base % alignof(T) != 0) {
      throw ArgumentError(detail::text("cannot borrow ", static_cast<const void*>(pointer), " as ",
                                       dtype_of<T>, shape, ": it is null or misaligned"));
    }
    const int device = range.bytes == 0 ? Device<Tag>().index() : B::device_of(pointer);
    auto& context = detail::Context<B>::of(device);
    const detail::Location found = B::locate(range.base);
    auto storage = context.allocator().wrap(
        range, found.kind == detail::MemoryKind::unknown ? detail::MemoryKind::device : found.kind,
        std::move(owner));
    if (!storage->keeps_alive()) storage->lies_in(found.id);
    // Storage must not remember the stream of a `compile`, which only that thread may touch.
    if (!detail::Scope<B>::in_capture()) {
      storage->order(*context.current_stream(), detail::Access::write);
    }
    return {detail::Inside::Key{}, View::over(std::move(storage), shape, dtype_of<T>)};
  }

  /// Waits for the work that produces the elements, and copies them to the host.
  [[nodiscard]] std::vector<value_type> to_vector() const {
    constexpr bool bits = std::same_as<value_type, bool>;
    std::vector<std::conditional_t<bits, std::uint8_t, value_type>> values(
        static_cast<std::size_t>(size()));
    inside_.download(values.data(), inside_.current_stream());
    if constexpr (bits) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }

  /// A pointer to the elements, for work that is about to be queued on `stream`. That work counts
  /// as reading if `T` is const, else as writing. Call this again for later work: uses of a pointer
  /// that was kept are not tracked.
  template <DeviceTag Other>
  [[nodiscard]] T* data(const Stream<Other>& stream) const {
    detail::require_same_kind<Tag, Other>();
    return reinterpret_cast<T*>(inside_.expose(*detail::Inside::of(stream), access));
  }

  /// The same for the current stream of the tensor's device.
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(inside_.expose(inside_.current_stream(), access));
  }

  [[nodiscard]] const Shape& shape() const noexcept { return inside_.shape; }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const noexcept { return inside_.shape.count(); }
  [[nodiscard]] static constexpr DType dtype() noexcept { return dtype_of<T>; }
  /// The device that holds the elements.
  [[nodiscard]] Device<Tag> device() const { return inside_.device(); }

  /// Views rows [`begin`, `end`) of the first axis. Throws `ArgumentError` if they are out of
  /// range.
  [[nodiscard]] Tensor slice(std::int64_t begin, std::int64_t end) const {
    return {detail::Inside::Key{}, inside_.slice(begin, end)};
  }

  /// Views the same elements in another shape. Throws `ArgumentError` if the counts differ.
  [[nodiscard]] Tensor reshape(const Shape& shape) const {
    return {detail::Inside::Key{}, inside_.reshape(shape)};
  }

  /// Views the same bytes as elements of type `U`, which must be const if `T` is. Where the two
  /// differ in size, the last axis grows or shrinks: float32[2, 3] becomes uint8[2, 12]. Throws
  /// `ArgumentError` if that axis, or the tensor's address, does not divide into such elements.
  template <Element U>
    requires(std::is_const_v<U> || !std::is_const_v<T>)
  [[nodiscard]] Tensor<U, Tag> view() const {
    return detail::Inside::make<Tensor<U, Tag>>(inside_.reinterpret(dtype_of<U>));
  }

  /// A view that cannot write. Streams that only read do not wait for each other.
  [[nodiscard]] Tensor<const T, Tag> as_const() const { return *this; }

  /// Prints "Tensor([1, 2], float32[2], gpu:0)", after waiting for the elements.
  friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
    return detail::print(out, tensor.inside_);
  }

 private:
  friend detail::Inside;

  Tensor(detail::Inside::Key /*key*/, View view) : inside_(std::move(view)) {
    if constexpr (Tag::ordinal != any_ordinal) {
      if (inside_.storage) detail::ordinal_for<Tag>(inside_.device());
    }
  }

  View inside_;
};

/// Allocates a tensor with uninitialised elements, for the device's current stream. Throws
/// `OutOfMemory` if there is no room.
template <Element T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> empty(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  using B = detail::BackendOf<Tag>;
  return detail::Inside::make<Tensor<T, Tag>>(detail::View<B>::allocate_unwritten(
      shape, dtype_of<T>, *detail::Context<B>::of(device.index()).current_stream()));
}

/// Makes a tensor with `value` in every element. It needs no kernel, and so no nvcc.
template <Element T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> full(const Shape& shape, std::type_identity_t<T> value,
                                  DeviceOrOrdinal<Tag> device = {}) {
  auto tensor = empty<T, Tag>(shape, device);
  const auto& view = detail::Inside::of(tensor);
  view.fill(detail::bytes_of(value), view.current_stream());
  return tensor;
}

/// Makes a tensor with 0 in every element, as `full` does.
template <Element T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> zeros(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  static_assert(dtype_of<T> != DType::float8_e8m0fnu,
                "reprise: float8_e8m0fnu has no zero; use ones or full");
  return full<T, Tag>(shape, T(0), device);
}

/// Makes a tensor with 1 in every element, as `full` does.
template <Element T, DeviceTag Tag = gpu<>>
[[nodiscard]] Tensor<T, Tag> ones(const Shape& shape, DeviceOrOrdinal<Tag> device = {}) {
  return full<T, Tag>(shape, T(1), device);
}

}  // namespace reprise::inline REPRISE_ABI
