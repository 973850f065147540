#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/storage.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reprise::detail {

/// Host data that captures copy from, kept on the device. Equal data is kept once, so that two
/// captures of one function agree on its address.
template <Backend B>
class Constants {
 public:
  /// `stream` is never captured.
  explicit Constants(StreamState<B>& stream) : stream_(stream) {}

  const StorageRef<B>& of(std::span<const std::byte> data) {
    auto& storage =
        by_contents_[std::string(reinterpret_cast<const char*>(data.data()), data.size())];
    if (!storage) {
      const typename B::RelaxedCaptureMode relaxed;
      auto made = Context<B>::of(stream_.device()).allocator().allocate(data.size(), stream_);
      B::upload(made->data(), data.data(), data.size(), stream_.handle());
      bases_.insert(made->range().base);
      storage = std::move(made);
    }
    return storage;
  }

  /// Whether a constant starts at this address.
  [[nodiscard]] bool has(Address base) const { return bases_.contains(base); }

 private:
  StreamState<B>& stream_;
  std::unordered_map<std::string, StorageRef<B>> by_contents_;
  std::unordered_set<Address> bases_;
};

}  // namespace reprise::detail
