#pragma once

#include <reprise/bench/detail/device_timer.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/bench/seconds.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Chooses a case's lap: how many iterations are queued behind one gate, or share one capture. It
/// gives up on gates if even a single iteration times out.
class Gating {
 public:
  /// CUDA blocks the host once about 1,000 launches are pending on a stream. This many iterations
  /// of a few launches each stay under that, and make the cost of two events negligible.
  static constexpr std::int64_t longest_lap = 256;

  /// The most memory that one capture should keep alive. It keeps every tensor made in it, such as
  /// the 32 MiB workspace of each cuBLAS call.
  static constexpr std::size_t most_kept_bytes = std::size_t{1} << 30;

  Gating(Mode mode, Seconds timeout)
      : mode_{mode}, timeout_{timeout}, lap_{mode == Mode::cold ? 1 : longest_lap} {}

  [[nodiscard]] TimingRun rehearsal() const { return {.mode = mode_}; }
  [[nodiscard]] TimingRun host_pass() const { return unheld(TimingRun::Kind::host); }

  [[nodiscard]] TimingRun device_pass() const {
    return given_up() ? unheld(TimingRun::Kind::ungated)
                      : TimingRun{TimingRun::Kind::gated, mode_, lap_, timeout_};
  }

  /// Shortens the laps if the captures in a pass of `iterations` kept too much memory. Call it
  /// after every pass: CUDA frees a graph's memory late, which can hide what the next graph keeps.
  void note_memory(const DeviceReading& reading, std::int64_t iterations) {
    const std::int64_t tried = std::min(lap_, iterations);
    if (const std::size_t each = reading.kept_bytes / static_cast<std::size_t>(tried); each != 0) {
      lap_ = std::clamp(static_cast<std::int64_t>(most_kept_bytes / each), std::int64_t{1}, lap_);
    }
  }

  /// Returns whether the time of a device pass of `iterations` is valid. After a timeout, later
  /// passes have shorter laps or, in the end, no gate, so a few retries reach a valid one.
  bool accept(const DeviceReading& reading, std::int64_t iterations) {
    const std::int64_t tried = std::min(lap_, iterations);
    note_memory(reading, iterations);
    if (!reading.timed_out) {
      strikes_ = given_up() ? strikes_ : 0;
      return true;
    }
    if (tried > 1) {
      lap_ = std::clamp(tried / 4, std::int64_t{1}, lap_);
      shortened_ = true;
    } else {
      ++strikes_;
    }
    return false;
  }

  /// A warning for the report, if timeouts changed how the case was measured.
  [[nodiscard]] std::optional<std::string> warning() const {
    if (given_up()) {
      return "timed with no gate, so the device time includes launch gaps: one iteration waits "
             "for the stream, fills its queue, or outlasts --benchmark_gate_timeout";
    }
    if (shortened_) {
      return "the gate timed out, as it does when the stream's queue is full, and then held " +
             std::to_string(lap_) + " iteration(s) at a time";
    }
    return std::nullopt;
  }

 private:
  // One timeout may only mean that the thread was not scheduled.
  [[nodiscard]] bool given_up() const { return strikes_ >= 2; }

  [[nodiscard]] TimingRun unheld(TimingRun::Kind kind) const {
    return mode_ == Mode::batch ? TimingRun{kind, mode_} : TimingRun{kind, mode_, lap_};
  }

  Mode mode_;
  Seconds timeout_;
  std::int64_t lap_;
  int strikes_ = 0;  // timeouts in a row, of a single iteration
  bool shortened_ = false;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
