#pragma once

// What the harness knows of devices. It is an interface, so that a benchmark of host code compiles
// none of them.

#include <reprise/bench/detail/stopwatch.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/bench/seconds.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// What one call of a benchmark's function measures.
struct TimingRun {
  /// A `StreamGate` keeps the host and the device from overlapping, so one pass cannot time both.
  enum class Kind : std::uint8_t {
    rehearsal,  ///< Plain and untimed: code loads, and libraries make their handles and plans.
    host,       ///< The host's time, until the stream has finished.
    gated,      ///< The device's time, for work that was all queued before any of it began.
    ungated,    ///< The device's time, for a loop that a gate would stall.
  };

  Kind kind = Kind::rehearsal;
  Mode mode = Mode::batch;
  /// The most iterations between a timer's `start` and its `stop`.
  std::int64_t lap = std::numeric_limits<std::int64_t>::max();
  Seconds gate_timeout{};
};

/// What a timer found in one pass.
struct DeviceReading {
  std::string device;
  Seconds time{};              ///< The sum of all laps; zero in a pass that times the host.
  bool timed_out = false;      ///< A gate opened by itself, so `time` is worthless.
  bool captured = false;       ///< At least one captured graph had nodes.
  std::size_t kept_bytes = 0;  ///< The most memory that one capture kept alive.
  std::string throttling;      ///< Why the device's clocks were held down, if they were.
};

/// Times the laps of one loop. Its destructor leaves the stream neither gated nor capturing.
class DeviceTimer {
 public:
  DeviceTimer() = default;
  DeviceTimer(const DeviceTimer&) = delete;
  DeviceTimer& operator=(const DeviceTimer&) = delete;
  virtual ~DeviceTimer() = default;

  /// `start` and `stop` bracket a lap, and run `host` over the part that counts as the host's time.
  virtual void start(Stopwatch& host) = 0;
  virtual void stop(Stopwatch& host) = 0;

  /// Call this once, after the last lap.
  virtual DeviceReading finish() = 0;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
