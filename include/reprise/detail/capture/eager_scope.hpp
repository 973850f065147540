#pragma once

#include <reprise/detail/capture/fixed_memory.hpp>
#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/scope.hpp>

#include <span>
#include <unordered_set>
#include <utility>

namespace reprise::detail {

/// Lets a function run for real, but on random numbers of its own, and with a copy kept of each
/// outside tensor that it writes to.
template <Backend B>
class EagerScope final : Scope<B> {
 public:
  EagerScope(FixedMemory<B>& fixed, std::span<const View<B>> inputs, Draw draw)
      : Scope<B>(false), fixed_(fixed), next_(draw) {
    for (const View<B>& input : inputs) own(*input.storage);
  }

 private:
  /// By its memory, since a borrow may be made where a dropped `Storage` lay.
  void own(const Storage<B>& storage) {
    if (storage.range().bytes != 0) own_.insert(storage.range().base);
  }

  StorageRef<B> allocate(std::size_t bytes, StreamState<B>& stream) override {
    StorageRef<B> storage = Context<B>::of(stream.device()).allocator().allocate(bytes, stream);
    own(*storage);
    return storage;
  }

  void use(Storage<B>& storage, DType /*dtype*/, StreamState<B>& stream, Access access) override {
    if (!only_reads(access) && !own_.contains(storage.range().base))
      fixed_.before_write(storage, access);
    storage.order(stream, access);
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
  std::unordered_set<Address> own_;
};

}  // namespace reprise::detail
