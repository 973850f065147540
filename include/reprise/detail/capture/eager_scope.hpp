#pragma once

#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/scope.hpp>

#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reprise::inline REPRISE_ABI::detail {

/// Lets a function run for real, between two waits for the whole device. It draws random numbers of
/// its own, and a copy is kept of each outside tensor that it writes to.
template <Backend B>
class EagerScope final : Scope<B> {
 public:
  EagerScope(FixedMemory<B>& fixed, std::span<const View<B>> inputs, Draw draw)
      : Scope<B>(false), fixed_(fixed), next_(draw) {
    for (const View<B>& input : inputs) own_.add(input.storage->range());
  }

  [[nodiscard]] std::uint64_t next_offset() const noexcept { return next_.offset; }

 private:
  struct Outside {
    StorageRef<B> storage;
    Users<B> users{};
  };

  /// New memory holds zeros here and NaNs in a replay, so what no kernel writes differs for
  /// certain.
  StorageRef<B> allocate(std::size_t bytes, StreamState<B>& stream) override {
    StorageRef<B> storage = Context<B>::of(stream.device()).allocator().allocate(bytes, stream);
    if (bytes == 0) return storage;
    own_.add(storage->range());
    const typename B::OnDevice on(stream.device());
    B::fill(storage->data(), 0, FillOp{1, bytes}, stream.handle());
    B::synchronize(stream.handle());  // a library may write to it on a stream of its own
    return storage;
  }

  /// Outside storage must not remember the stream, which will be captured while others use the
  /// storage.
  void use(Storage<B>& storage, const Touch& touch, StreamState<B>& stream) override {
    if (own_.contains(storage.range().base)) return storage.order(stream, touch.access);
    Outside& outside =
        outside_.try_emplace(&storage, Outside{StorageRef<B>::share(storage)}).first->second;
    if (!only_reads(touch.access)) fixed_.before_write({outside.storage, touch});
    outside.users.add(stream, touch.access);
  }

  void upload(void* target, std::span<const std::byte> source, DType /*dtype*/,
              StreamState<B>& stream) override {
    B::upload(target, source.data(), source.size(), stream.handle());
  }

  Draw draw(std::uint64_t count) override {
    return {next_.seed, std::exchange(next_.offset, next_.offset + count)};
  }

  FixedMemory<B>& fixed_;
  Draw next_;
  RangeSet own_;
  std::unordered_map<const Storage<B>*, Outside> outside_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
