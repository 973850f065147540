#pragma once

#include <reprise/detail/device/context.hpp>
#include <reprise/detail/device/storage.hpp>
#include <reprise/detail/proof/addresses.hpp>
#include <reprise/detail/runtime/graphs.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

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
      [[maybe_unused]] typename B::Graphs::EscapeWatch own_work;
      auto made = Context<B>::of(stream_.device()).allocator().allocate(data.size(), stream_);
      B::upload(made->data(), data.data(), data.size(), stream_.handle());
      std::vector<Address>& words = addresses_in_[made->range().base];
      for_each_address(data, 0, DType::uint64,
                       [&](std::size_t /*at*/, Address word) { words.push_back(word); });
      storage = std::move(made);
    }
    return storage;
  }

  /// Whether a constant starts at this address.
  [[nodiscard]] bool has(Address base) const { return addresses_in_.contains(base); }

  /// The words that may be addresses in the constant that starts at `base`, if one does.
  [[nodiscard]] std::span<const Address> addresses_in(Address base) const {
    const auto found = addresses_in_.find(base);
    return found == addresses_in_.end() ? std::span<const Address>() : found->second;
  }

 private:
  StreamState<B>& stream_;
  std::unordered_map<std::string, StorageRef<B>> by_contents_;
  std::unordered_map<Address, std::vector<Address>> addresses_in_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
