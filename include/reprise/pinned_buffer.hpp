#pragma once

#include <reprise/detail/base/inside.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/device.hpp>
#include <reprise/dtype.hpp>

#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>

namespace reprise::inline REPRISE_ABI {

/// Page-locked host memory, which a device can copy to and from asynchronously. Copies share
/// storage, which lives until its queued work has finished. Pinning is slow, so keep and reuse a
/// buffer.
template <Element T, DeviceTag Tag = gpu<>>
  requires(!std::is_const_v<T>)
class PinnedBuffer {
  using B = detail::BackendOf<Tag>;

 public:
  /// Allocates `count` elements, set to zero. Throws `OutOfMemory` if they cannot be pinned.
  explicit PinnedBuffer(std::size_t count, Device<Tag> device = {}) {
    const Shape shape{count};
    const std::size_t bytes = detail::View<B>::bytes_in(shape, dtype_of<T>);
    auto& allocator = detail::Context<B>::of(device.index()).allocator();
    const typename B::OnDevice on(device.index());
    const auto memory = B::allocate_pinned(bytes == 0 ? 1 : bytes);
    if (!memory) {
      throw OutOfMemory(detail::text("cannot pin ", bytes, " bytes of host memory; use less"));
    }
    std::memset(memory.get(), 0, bytes);
    inside_ = detail::View<B>::over(allocator.wrap({detail::address_of(memory.get()), bytes},
                                                   detail::MemoryKind::pinned, memory),
                                    shape, dtype_of<T>);
  }

  /// The elements, for the host to read or write. First waits for the streams that have used them.
  [[nodiscard]] std::span<T> span() const {
    inside_.held().wait();
    return {data(), size()};
  }

  /// A pointer to the elements, with no waiting. The caller must order access, as with an event.
  [[nodiscard]] T* data() const noexcept {
    detail::Scope<B>* const scope = detail::Scope<B>::current();
    return reinterpret_cast<T*>(scope != nullptr ? scope->host_pointer(inside_) : inside_.data);
  }

  /// The number of elements.
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(inside_.shape.count());
  }

 private:
  friend detail::Inside;

  detail::View<B> inside_;
};

}  // namespace reprise::inline REPRISE_ABI
