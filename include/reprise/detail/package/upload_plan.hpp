#pragma once

// Decides how many threads and how much staging memory an upload uses.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/threads.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// Pinning a megabyte takes as long as decoding one, so a small upload must pin little or nothing.
struct UploadTuning {
  std::size_t max_threads = std::min<std::size_t>(12, usable_processors());
  /// A thread with less work than this is not worth starting.
  std::uint64_t bytes_per_thread = std::uint64_t{4} << 20;
  /// A slot is larger if the largest piece needs that.
  std::size_t slot_bytes = std::size_t{256} << 10;
  std::size_t spare_slots = 3;  ///< For copies in flight, beside the one that each thread fills.
  /// A smaller upload is staged in pageable memory.
  std::uint64_t pinned_from = std::uint64_t{2} << 20;
};

/// A range of device memory whose contents are produced, and then copied, as a unit.
struct UploadPiece {
  std::byte* target = nullptr;
  std::size_t bytes = 0;

  /// The bytes that it takes in a slot, rounded up to whole cache lines.
  [[nodiscard]] std::size_t room() const { return round_up(bytes, 64); }
};

/// Groups consecutive pieces into batches, each of which fills one slot of staging memory.
struct UploadPlan {
  UploadPlan(std::span<const UploadPiece> pieces, const UploadTuning& tuning) {
    std::uint64_t total = 0;
    for (const UploadPiece& piece : pieces) {
      total += piece.room();
      slot_bytes = std::max(slot_bytes, piece.room());
    }
    slot_bytes =
        std::max<std::size_t>(slot_bytes, std::min<std::uint64_t>(tuning.slot_bytes, total));

    std::size_t left = 0;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      if (i == 0 || pieces[i].room() > left) {
        bounds.push_back(i);
        left = slot_bytes;
      }
      left -= pieces[i].room();
    }
    bounds.push_back(pieces.size());

    threads =
        std::min<std::uint64_t>({tuning.max_threads, total / tuning.bytes_per_thread, batches()});
    threads = std::max<std::size_t>(threads, 1);
    slots = std::min(threads + std::min(threads, tuning.spare_slots), batches());
    pinned = total >= tuning.pinned_from;
  }

  [[nodiscard]] std::size_t batches() const { return bounds.size() - 1; }

  std::vector<std::size_t> bounds;  ///< Batch `i` is the pieces from `bounds[i]` to the next.
  std::size_t slot_bytes = 0;
  std::size_t threads = 0;
  std::size_t slots = 0;  ///< Enough that a thread with a batch always finds one.
  bool pinned = false;
};

}  // namespace reprise::inline REPRISE_ABI::detail
