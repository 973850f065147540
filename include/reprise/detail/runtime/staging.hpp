#pragma once

#include <reprise/detail/base/small_vector.hpp>
#include <reprise/detail/device/view.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Gives a graph the address of each tensor in one call: the tensor's own, or a staging copy's if
/// the tensor is misaligned, or is an input that the call overwrites. It is empty, and costs
/// nothing, in a call that copies nothing.
template <Backend B>
class Staging {
 public:
  enum class Flow : std::uint8_t { in, out, both };

  /// The call writes to at most `most_written` tensors.
  Staging(StreamState<B>& stream, std::size_t most_written)
      : stream_(stream), pending_(most_written) {}

  /// `view` must outlive this.
  Address place(const View<B>& view, Flow flow, bool overwritten = false) {
    if (address_of(view.data) % device_alignment == 0 && !overwritten) [[likely]] {
      if (flow != Flow::in) pending_[written_++].begin(view.storage->lock_for_write());
      return address_of(
          view.use(stream_, flow == Flow::in ? Access::read : Access::definite_write));
    }
    View<B> copy = View<B>::allocate(view.shape, view.dtype, stream_);
    if (flow != Flow::out) copy.copy_from(view, stream_);
    const Address address = address_of(copy.use(stream_, Access::write));
    copies_.emplace_back(std::move(copy), flow == Flow::in ? nullptr : &view);
    return address;
  }

  /// Copies staged results back to the caller's tensors. Call it once the graph has been queued.
  void copy_back() const {
    for (const auto& [copy, target] : copies_) {
      if (target != nullptr) target->copy_from(copy, stream_);
    }
  }

 private:
  StreamState<B>& stream_;
  SmallVector<PendingWrite, 8> pending_;
  std::size_t written_ = 0;
  std::vector<std::pair<View<B>, const View<B>*>> copies_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
