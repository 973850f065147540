#pragma once

#include <reprise/bench/mode.hpp>
#include <reprise/bench/seconds.hpp>
#include <reprise/bench/state.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

/// What `time_on` adds to a measurement.
struct DeviceTiming {
  std::string device;  ///< As in "gpu:0 (NVIDIA H100)".
  Mode mode = Mode::batch;
  Seconds host{};  ///< The host's median time for an iteration, including the wait for the stream.
  bool gated = true;  ///< False if the device's time includes its waits for the host.
};

/// The figures of a benchmark that ran. Times are for one iteration. They are the device's if it
/// called `time_on`, and otherwise wall times.
struct Measurement {
  Seconds median{};             ///< The median of the samples' mean times.
  Seconds p99{};                ///< Their 99th percentile, which is not that of single iterations.
  Seconds cpu{};                ///< The mean processor time of the benchmark's own thread.
  double noise = 0;             ///< The samples' spread, as a fraction of the median.
  bool settled = false;         ///< False if the time limit came before the median was certain.
  std::size_t samples = 0;      ///< The number of samples, without the warm-up.
  std::int64_t iterations = 0;  ///< The iterations in all of those samples together.
  std::optional<double> ratio;  ///< Its time over its baseline's, if that ran: below 1 is faster.
  std::optional<double> bytes_per_second;  ///< From `State::set_bytes_processed`.
  std::optional<double> items_per_second;  ///< From `State::set_items_processed`.
  Counters counters;                       ///< The counters of the last sample.
  /// This is set if the benchmark called `time_on`.
  std::optional<DeviceTiming> on_device;
  std::vector<std::string> warnings;  ///< Reasons to doubt the figures, such as throttling.
};

/// The benchmark called `State::skip`.
struct Skipped {
  std::string reason;
};

/// The benchmark threw, or misused its `State`.
struct Failed {
  std::string reason;
};

/// How a benchmark ended. Only one that ran has a time.
using Outcome = std::variant<Measurement, Skipped, Failed>;

/// One repetition of one benchmark with one list of arguments.
struct Result {
  std::string name;                     ///< The full name, as in "copy/1024/cold".
  std::optional<std::string> baseline;  ///< The baseline's full name, if there is one.
  int repetition = 0;                   ///< The repetition's number, counted from 0.
  Outcome outcome;
  /// Empty, but in a report's row that sums up all the repetitions: "mean", "median", "stddev" or
  /// "cv".
  std::string aggregate{};

  /// Whether its figures are fractions of their means, and so have no unit.
  [[nodiscard]] bool is_relative() const { return aggregate == "cv"; }
};

}  // namespace reprise::inline REPRISE_ABI::bench
