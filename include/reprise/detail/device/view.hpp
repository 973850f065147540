#pragma once

// Tensors with their element type as a value, and the operations that every layer does on them.

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/late_release.hpp>
#include <reprise/detail/device/scope.hpp>
#include <reprise/detail/device/storage.hpp>
#include <reprise/dtype.hpp>
#include <reprise/shape.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Storage for work on `stream`: from the thread's scope if there is one.
template <Backend B>
StorageRef<B> allocate(std::size_t bytes, StreamState<B>& stream) {
  if (Scope<B>* scope = Scope<B>::current()) [[unlikely]]
    return scope->allocate(bytes, stream);
  Allocator<B>& allocator = Context<B>::of(stream.device()).allocator();
  if (!B::is_capturing(stream.handle())) [[likely]]
    return allocator.allocate(bytes, stream);
  // The caller's own capture will replay at this address long after the tensor is gone.
  auto kept = std::make_shared<StorageRef<B>>(allocator.allocate_idle(bytes, stream));
  keep_in_capture<B>(stream.handle(), kept);
  return *kept;
}

/// Takes the next `count` offsets of the random generator, for work on `stream`.
template <Backend B>
Draw draw(std::uint64_t count, StreamState<B>& stream) {
  if (Scope<B>* scope = Scope<B>::current()) return scope->draw(count);
  if (B::is_capturing(stream.handle())) {
    throw CaptureError(
        "random numbers were drawn in a capture that reprise did not start, whose every replay "
        "would repeat them; capture with reprise::compile instead");
  }
  return Context<B>::generator(stream.device()).take(count);
}

/// Copies between memory that the device can access: its own, a peer's, or pinned host memory.
template <Backend B>
void copy_bytes(void* target, const void* source, std::size_t bytes, StreamState<B>& stream) {
  if (bytes != 0) B::copy(target, source, bytes, stream.handle());
}

/// Dense elements in storage. A default one has no storage.
template <Backend B>
struct View {
  StorageRef<B> storage;
  std::byte* data = nullptr;
  Shape shape{};
  DType dtype = DType::uint8;

  static View allocate(const Shape& shape, DType dtype, StreamState<B>& stream) {
    return over(detail::allocate(bytes_in(shape, dtype), stream), shape, dtype);
  }

  /// As `allocate`, for a tensor that the user may never fill.
  static View allocate_unwritten(const Shape& shape, DType dtype, StreamState<B>& stream) {
    View view = allocate(shape, dtype, stream);
    // Inside `compile`, writes are not tracked.
    if (Scope<B>::current() == nullptr) view.storage->mark_unwritten();
    return view;
  }

  static View over(StorageRef<B> storage, const Shape& shape, DType dtype) {
    std::byte* first = storage->data();
    return {std::move(storage), first, shape, dtype};
  }

  static std::size_t bytes_in(const Shape& shape, DType dtype) noexcept {
    return static_cast<std::size_t>(shape.count()) * size_of(dtype);
  }

  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_in(shape, dtype); }
  [[nodiscard]] Range range() const noexcept { return {address_of(data), bytes()}; }
  [[nodiscard]] std::string type() const { return text(dtype, shape); }

  [[nodiscard]] Storage<B>& held() const {
    if (!storage) [[unlikely]] {
      throw ArgumentError("the tensor has no storage: it was default-constructed or moved from");
    }
    return *storage;
  }

  [[nodiscard]] int device() const { return held().device(); }
  [[nodiscard]] StreamState<B>& current_stream() const {
    return *Context<B>::of(device()).current_stream();
  }

  /// The first element, for work that is about to be queued on `stream`.
  std::byte* use(StreamState<B>& stream, Access access) const {
    held().use(Touch{range(), dtype, access}, stream);
    return data;
  }

  /// As `use`, for a pointer that the caller may keep.
  std::byte* expose(StreamState<B>& stream, Access access) const {
    held().note_exposed(range());
    return use(stream, access);
  }

  /// Hold this from before `use` until work that writes has been queued.
  [[nodiscard]] PendingWrite pending_write() const { return PendingWrite(held().lock_for_write()); }

  /// Rows `begin` to `end` of the first axis.
  [[nodiscard]] View slice(std::int64_t begin, std::int64_t end) const {
    if (shape.rank() == 0 || begin < 0 || begin > end || end > shape[0]) {
      throw ArgumentError(text("cannot slice rows ", begin, " to ", end, " of ", type(),
                               "; they must be in order and within the first axis"));
    }
    return {storage, data + bytes_in(shape.with(0, begin), dtype), shape.with(0, end - begin),
            dtype};
  }

  [[nodiscard]] View reshape(const Shape& to) const {
    if (to.count() != shape.count()) {
      throw ArgumentError(text("cannot reshape ", type(), " to ", to, ": it has ", shape.count(),
                               " elements, not ", to.count()));
    }
    return {storage, data, to, dtype};
  }

  /// The same bytes as elements of another type. The last axis grows or shrinks to fit.
  [[nodiscard]] View reinterpret(DType to) const {
    if (size_of(to) == size_of(dtype)) return {storage, data, shape, to};
    const auto refuse = [&](const auto&... why) {
      throw ArgumentError(text("cannot view ", type(), " as ", to, ": ", why...));
    };
    if (shape.rank() == 0) refuse("it has no axis to resize; reshape it to {1} first");
    const std::size_t last = shape.rank() - 1;
    const std::size_t row = static_cast<std::size_t>(shape[last]) * size_of(dtype);
    if (row % size_of(to) != 0)
      refuse("its last axis has ", counted(row, "byte"), ", which is no whole number of elements");
    if (address_of(data) % size_of(to) != 0)
      refuse("its first element is not aligned to ", size_of(to), " bytes; copy it first");
    return {storage, data, shape.with(last, static_cast<std::int64_t>(row / size_of(to))), to};
  }

  /// `source` must have this view's size.
  void copy_from(const View& source, StreamState<B>& stream) const {
    const PendingWrite pending = pending_write();
    std::byte* const to = use(stream, Access::definite_write);
    const std::byte* const from = source.use(stream, Access::read);
    // A plain copy cannot reach another GPU's mapped memory, such as a loaded weight. CUDA does not
    // capture the other kind.
    if (device() != source.device() && storage->kind() == MemoryKind::device &&
        source.storage->kind() == MemoryKind::device && bytes() != 0 &&
        !B::is_capturing(stream.handle())) [[unlikely]]
      return B::copy_between(to, device(), from, source.device(), bytes(), stream.handle());
    copy_bytes(to, from, bytes(), stream);
  }

  /// `source` must have this view's size, and may be freed once this returns.
  void upload(std::span<const std::byte> source, StreamState<B>& stream) const {
    const PendingWrite pending = pending_write();
    use(stream, Access::definite_write);
    if (source.empty()) return;
    if (Scope<B>* scope = Scope<B>::current()) return scope->upload(data, source, dtype, stream);
    if (!B::is_capturing(stream.handle())) {
      return B::upload(data, source.data(), source.size(), stream.handle());
    }
    const auto kept = B::allocate_pinned(source.size());
    if (!kept) throw OutOfMemory(text("cannot pin ", source.size(), " bytes for a captured copy"));
    std::ranges::copy(source, kept.get());
    keep_in_capture<B>(stream.handle(), kept);
    copy_bytes(data, kept.get(), source.size(), stream);
  }

  /// Copies the contents to the host, and waits for them. `target` must have this view's size.
  void download(void* target, StreamState<B>& stream) const {
    Scope<B>::forbid_waiting();
    const auto lock = stream.exclude_readers();
    const std::byte* const source = use(stream, Access::read);
    if (bytes() == 0) return B::synchronize(stream.handle());
    B::download(target, source, bytes(), stream.handle());
  }

  /// Sets every element to `element`, with memsets alone, so that no kernel is needed.
  void fill(std::span<const std::byte> element, StreamState<B>& stream) const {
    const PendingWrite pending = pending_write();
    use(stream, Access::definite_write);
    if (bytes() == 0) return;
    const typename B::OnDevice on(stream.device());
    const auto repeats = [&](std::size_t unit) {
      return std::ranges::equal(element.subspan(unit), element.first(element.size() - unit));
    };
    const auto unit =
        static_cast<std::uint32_t>(repeats(1) ? 1 : std::min<std::size_t>(4, element.size()));
    const auto word_at = [&](std::size_t at) {
      std::uint32_t word = 0;
      std::memcpy(&word, &element[at], unit);
      return word;
    };
    if (repeats(unit)) return B::fill(data, word_at(0), {unit, bytes() / unit}, stream.handle());
    // A memset's element has at most 4 bytes, so a wider one takes a 2D memset for each of its
    // words.
    const FillOp column{unit, 1, bytes() / element.size(), element.size()};
    for (std::size_t at = 0; at < element.size(); at += unit) {
      B::fill(data + at, word_at(at), column, stream.handle());
    }
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail
