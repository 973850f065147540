#pragma once

#include <reprise/detail/base/config.hpp>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail {

/// A step function: from position `start`, the value is `first`, and rises by `step` after every
/// `period` positions. For example, 1, 1, 3, 3, 5, 5 has first 1, step 2 and period 2. A run lasts
/// until the next one starts. Arithmetic wraps.
struct Run {
  std::uint64_t start = 0;
  std::int64_t first = 0;
  std::int64_t step = 0;
  std::uint64_t period = 1;
  bool operator==(const Run&) const = default;
};

/// A sequence of integers, packed without loss. Sizes, grids and offsets are step functions of a
/// dimension, as a grid of `ceil(n / 256)` blocks is, so a million of them take a run or two.
/// Starts ascend from 0, and periods are positive.
struct Series {
  std::vector<Run> runs;

  [[nodiscard]] std::int64_t operator[](std::uint64_t position) const {
    const auto starts_later = [](std::uint64_t p, const Run& run) { return p < run.start; };
    return value_in(*(std::upper_bound(runs.begin(), runs.end(), position, starts_later) - 1),
                    position);
  }

  static std::int64_t value_in(const Run& run, std::uint64_t position) {
    const std::uint64_t stairs = (position - run.start) / run.period;
    return static_cast<std::int64_t>(static_cast<std::uint64_t>(run.first) +
                                     static_cast<std::uint64_t>(run.step) * stairs);
  }

  bool operator==(const Series&) const = default;
};

/// Packs values as they come. Equal values in a row make a stair, and stairs of the same length and
/// rise make a run.
class SeriesBuilder {
 public:
  void push(std::int64_t value, std::uint64_t repeats = 1) {
    if (value != value_) close_stair();
    value_ = value;
    length_ += repeats;
  }

  [[nodiscard]] Series finish() && {
    close_stair();
    return std::move(series_);
  }

 private:
  void close_stair() {
    if (length_ == 0) return;
    if (!extends_last_run()) series_.runs.push_back({start_, value_, 0, length_});
    start_ += std::exchange(length_, 0);
  }

  bool extends_last_run() {
    if (series_.runs.empty()) return false;
    Run& run = series_.runs.back();
    const std::uint64_t covered = start_ - run.start;
    if (length_ > run.period || covered % run.period != 0) return false;
    if (covered == run.period) {  // the second stair sets the step
      if (length_ != run.period) return false;
      run.step = static_cast<std::int64_t>(static_cast<std::uint64_t>(value_) -
                                           static_cast<std::uint64_t>(run.first));
    }
    return Series::value_in(run, start_) == value_;
  }

  Series series_;
  std::uint64_t start_ = 0;  // of the stair that is still growing
  std::uint64_t length_ = 0;
  std::int64_t value_ = 0;
};

}  // namespace reprise::inline REPRISE_ABI::detail
