#pragma once

#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/detail/device_timer.hpp>
#include <reprise/bench/detail/stopwatch.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/error.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

class State;

namespace detail {

class Sampler;
using MakeTimer = std::function<std::unique_ptr<DeviceTimer>(const TimingRun&)>;
inline void set_timer(State& state, MakeTimer make);

}  // namespace detail

/// Anything that queues work and can wait for it, such as a stream or a device.
template <class T>
concept Synchronizable = requires(T& queue) { queue.synchronize(); };

/// Named numbers that a benchmark reports beside its time.
using Counters = std::map<std::string, double>;

/// One sample of a benchmark. The function that receives it runs `for (auto _ : state)` once, to
/// its end, and only that loop is timed. Misuse throws `Error`, which fails the benchmark.
class State {
 public:
  /// The loop's variable.
  struct [[maybe_unused]] Iteration {
    // nvcc ignores the attribute, but does not warn of an unused variable that has a destructor.
    ~Iteration() {}  // NOLINT(modernize-use-equals-default)
  };

  /// The end of the loop.
  struct Sentinel {};

  /// Holds the count itself, so that an iteration costs a decrement of a register and a branch.
  class Iterator {
   public:
    Iterator(const Iterator&) = delete;
    Iterator& operator=(const Iterator&) = delete;
    /// However the loop ends, this releases its stream before the function's variables are
    /// destroyed.
    ~Iterator() { state_->timer_.reset(); }

    Iteration operator*() const { return {}; }
    void operator++() { --remaining_; }

    bool operator!=(Sentinel /*end*/) {
      if (remaining_ != 0) [[likely]] {
        return true;
      }
      remaining_ = state_->next_lap();
      return remaining_ != 0;
    }

   private:
    friend State;
    Iterator(State& state, std::int64_t count) : state_{&state}, remaining_{count} {}

    State* state_;
    std::int64_t remaining_;
  };

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  /// Starts the clock, which stops when the loop reaches `end`.
  Iterator begin() { return {*this, start_loop()}; }

  /// Marks the end of the loop. See `begin`.
  static Sentinel end() { return {}; }

  /// How many times the loop runs in this sample.
  [[nodiscard]] std::int64_t iterations() const { return iterations_; }

  /// The case's mode, which matters only with `time_on`.
  [[nodiscard]] Mode mode() const { return pass_.mode; }

  /// An argument given to `arg`, `args` or `range` at registration. Throws `Error` if there is no
  /// such argument.
  [[nodiscard]] std::int64_t range(std::size_t index = 0) const {
    if (index >= arguments_.size()) {
      throw Error{"state.range(" + std::to_string(index) + ") was read, but the benchmark has " +
                  std::to_string(arguments_.size()) +
                  " argument(s); register it with arg(), args() or range()"};
    }
    return arguments_[index];
  }

  /// Waits for `queue` before the clock starts and before it stops, so that the time covers the
  /// work that the loop queued, and no other. Call it before the loop, once for each queue.
  /// A temporary is kept; anything else must outlive the loop.
  template <Synchronizable Queue>
  void synchronize_with(Queue&& queue) {
    require(phase_ == Phase::before_loop, "call synchronize_with() before the loop");
    if constexpr (std::is_lvalue_reference_v<Queue>) {
      waits_.emplace_back([borrowed = std::addressof(queue)] { borrowed->synchronize(); });
    } else {
      // std::function copies its target, and a queue may be move-only.
      auto owned = std::make_shared<Queue>(std::forward<Queue>(queue));
      waits_.emplace_back([owned] { owned->synchronize(); });
    }
  }

  /// Stops the clock inside the loop, once the queues have finished.
  void pause_timing() {
    require(running_, "call pause_timing() inside the loop, while the clock runs");
    running_ = false;
    if (timer_) {
      timer_->stop(timed_);  // first: the host cannot wait behind a gate or in a capture
      wait_for_queues();
    } else {
      wait_for_queues();
      timed_.stop();
    }
  }

  /// Starts the clock again, once the queues have finished what was queued in the pause.
  void resume_timing() {
    require(phase_ == Phase::in_loop && !running_,
            "call resume_timing() inside the loop, after pause_timing()");
    wait_for_queues();
    start_clock();
  }

  /// Reports the benchmark as skipped, with no time. Return afterwards; a loop that has not yet
  /// started would run no iterations.
  void skip(std::string reason) { skip_reason_ = std::move(reason); }

  /// Sets the bytes that the whole loop handled, which are reported as a rate.
  void set_bytes_processed(std::int64_t bytes) { bytes_ = bytes; }

  /// Sets the items that the whole loop handled, which are reported as a rate.
  void set_items_processed(std::int64_t items) { items_ = items; }

  /// The benchmark's own figures. The report shows the values that the last sample set.
  Counters counters;

 private:
  friend detail::Sampler;
  friend void detail::set_timer(State& state, detail::MakeTimer make);
  enum class Phase : std::uint8_t { before_loop, in_loop, after_loop };

  State(std::span<const std::int64_t> arguments, std::int64_t iterations,
        const detail::TimingRun& pass, const detail::Clock& clock)
      : arguments_{arguments},
        iterations_{iterations},
        pass_{pass},
        timed_{clock},
        whole_loop_{clock} {}

  static void require(bool condition, const char* advice) {
    if (!condition) {
      throw Error{advice};
    }
  }

  void wait_for_queues() const {
    for (const auto& wait : waits_) {
      wait();
    }
  }

  void start_clock() {
    running_ = true;
    if (timer_) {
      timer_->start(timed_);
    } else {
      timed_.start();
    }
  }

  /// Returns the length of the next lap: the iterations between one start and stop of the timer. A
  /// device may be timed in several laps, and the host always in one.
  std::int64_t take_lap() {
    const std::int64_t length = timer_ ? std::min(untaken_, pass_.lap) : untaken_;
    untaken_ -= length;
    return length;
  }

  std::int64_t start_loop() {
    require(phase_ == Phase::before_loop, "the benchmark started its loop twice; run it once");
    phase_ = Phase::in_loop;
    untaken_ = skip_reason_ ? 0 : iterations_;
    wait_for_queues();
    if (const auto make = std::exchange(make_timer_, nullptr); make && !skip_reason_) {
      timer_ = make(pass_);
    }
    const std::int64_t length = take_lap();
    whole_loop_.start();
    try {
      start_clock();
    } catch (...) {
      timer_.reset();  // there is no iterator yet to do so
      throw;
    }
    return length;
  }

  /// Ends a lap, and returns the length of the next, or 0 at the end of the loop. A pause lasts
  /// from one lap into the next.
  std::int64_t next_lap() {
    const bool was_running = running_;
    if (was_running) {
      pause_timing();
    }
    if (untaken_ != 0) {
      if (was_running) {
        start_clock();
      }
      return take_lap();
    }
    whole_loop_.stop();
    if (timer_) {
      reading_ = timer_->finish();
    }
    phase_ = Phase::after_loop;
    return 0;
  }

  std::span<const std::int64_t> arguments_;
  std::int64_t iterations_;
  std::int64_t untaken_ = 0;  // iterations not yet assigned to a lap
  detail::TimingRun pass_;
  detail::Stopwatch timed_;
  detail::Stopwatch whole_loop_;  // with the pauses, which count towards a sample's length
  Phase phase_ = Phase::before_loop;
  bool running_ = false;  // in the loop, and not paused
  detail::MakeTimer make_timer_;
  std::unique_ptr<detail::DeviceTimer> timer_;  // only while the loop runs
  std::optional<detail::DeviceReading> reading_;
  std::vector<std::function<void()>> waits_;
  std::optional<std::string> skip_reason_;
  std::optional<std::int64_t> bytes_;
  std::optional<std::int64_t> items_;
};

inline void detail::set_timer(State& state, MakeTimer make) {
  State::require(state.phase_ == State::Phase::before_loop && !state.make_timer_,
                 "call time_on() once, before the loop");
  state.make_timer_ = std::move(make);
}

}  // namespace reprise::inline REPRISE_ABI::bench
