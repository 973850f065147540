#pragma once

#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/runtime/bindings.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Orders a stream after earlier work on the storage that every call of a function touches. That
/// storage must outlive this.
template <Backend B>
class Ordering {
 public:
  Ordering() = default;

  Ordering(std::span<const StorageUse<B>> uses, std::span<const StorageUse<B>> guards) {
    std::map<Storage<B>*, Access> strongest;
    for (const auto& list : {uses, guards}) {
      for (const auto& [storage, touch] : list) {
        Access& access = strongest.try_emplace(storage.get(), touch.access).first->second;
        if (!only_reads(touch.access)) access = touch.access;
      }
    }
    for (const auto& [storage, access] : strongest)
      (only_reads(access) ? read_ : written_).push_back(storage);
  }

  void order(StreamState<B>& stream) const {
    std::optional<std::uint64_t> never;
    order(stream, never);
  }

  /// `revision` is the caller's note of the last time that it ordered this stream. While no storage
  /// has lost a reader since, the stream is still a reader of all. So streams that share weights
  /// take no lock for them, and write to no shared cache line.
  [[gnu::always_inline]] void order(StreamState<B>& stream,
                                    std::optional<std::uint64_t>& revision) const {
    for (Storage<B>* storage : written_) storage->order(stream, Access::state_write);
    std::uint64_t now = 0;
    for (const Storage<B>* storage : read_) now += storage->revision();
    if (revision == now) [[likely]]
      return;
    for (Storage<B>* storage : read_) storage->order(stream, Access::read_constant);
    revision = now;
  }

 private:
  std::vector<Storage<B>*> read_;
  std::vector<Storage<B>*> written_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
