#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/ranges.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/detail/device/view.hpp>
#include <reprise/dtype.hpp>
#include <reprise/error.hpp>

#include <cstddef>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Copies of pinned buffers, which the function gets in their place for one capture. Each element
/// that the graph uses differs there, so a write by the host shows even if it would change nothing
/// in the real buffer. Other threads may be reading that one, so it is left alone.
template <Backend B>
class PinnedDecoys {
 public:
  /// The pointer to give the function for a buffer. It is the real one outside `is_written_by`.
  std::byte* pointer_for(const View<B>& buffer) noexcept try {
    asked_ = true;
    if (used_ == nullptr || !used_->overlaps(buffer.range())) return buffer.data;
    auto known = by_base_.find(buffer.range().base);
    if (known == by_base_.end()) known = by_base_.emplace(buffer.range().base, make(buffer)).first;
    return known->second.memory.get();
  } catch (...) {
    failure_ = std::current_exception();
    return buffer.data;
  }

  /// Whether `capture()` writes from the host to the `used` parts of pinned buffers. It is not
  /// called unless the function has asked for such a buffer's pointer.
  template <class Capture>
  bool is_written_by(Capture capture, const RangeSet& used) {
    if (!asked_) return false;
    by_base_.clear();
    used_ = &used;
    try {
      capture();
    } catch (const std::exception&) {
      // The function may have read a decoy, and found it invalid.
    }
    used_ = nullptr;
    if (failure_) std::rethrow_exception(failure_);
    bool written = false;
    for (const auto& [base, decoy] : by_base_) {
      flip(decoy);
      for (const Range& range : decoy.used)
        written |= std::memcmp(decoy.at(range.base), pointer_to(range.base), range.bytes) != 0;
    }
    return written;
  }

 private:
  struct Decoy {
    View<B> real;
    std::shared_ptr<std::byte> memory;
    std::vector<Range> used;  ///< Parts of the real buffer.

    [[nodiscard]] std::byte* at(Address address) const {
      return memory.get() + (address - address_of(real.data));
    }
  };

  [[nodiscard]] Decoy make(const View<B>& real) const {
    Decoy decoy{real, B::allocate_pinned(real.bytes()), used_->parts_in(real.range())};
    if (!decoy.memory)
      throw OutOfMemory(text("cannot pin ", real.bytes(), " bytes to check a capture"));
    std::memcpy(decoy.memory.get(), real.data, real.bytes());
    flip(decoy);
    return decoy;
  }

  /// Only the lowest bit of each element changes, in case the function reads it on the host.
  static void flip(const Decoy& decoy) {
    const std::size_t step = size_of(decoy.real.dtype);
    for (const Range& range : decoy.used) {
      for (Address at = round_up(range.base, step); at < range.end(); at += step)
        *decoy.at(at) ^= std::byte{1};
    }
  }

  bool asked_ = false;
  const RangeSet* used_ = nullptr;    // during `is_written_by`
  std::map<Address, Decoy> by_base_;  // kept afterwards, as the function may still point there
  std::exception_ptr failure_;
};

}  // namespace reprise::inline REPRISE_ABI::detail
