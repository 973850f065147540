#pragma once

#include <reprise/bench/detail/clock.hpp>
#include <reprise/bench/detail/device_timer.hpp>
#include <reprise/bench/detail/gating.hpp>
#include <reprise/bench/detail/plan.hpp>
#include <reprise/bench/detail/statistics.hpp>
#include <reprise/bench/detail/stopping.hpp>
#include <reprise/bench/options.hpp>
#include <reprise/bench/result.hpp>
#include <reprise/bench/seconds.hpp>
#include <reprise/bench/state.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Takes the samples of one case. Once the case skips or fails, its function is not called again.
class Sampler {
 public:
  Sampler(const Case& subject, const RunOptions& options, const Clock& clock)
      : case_{&subject},
        options_{&options},
        clock_{&clock},
        iterations_{fixed_iterations().value_or(1)},
        gating_{subject.mode.value_or(Mode::batch), options.gate_timeout} {}

  /// Runs the case, keeping nothing, until it is warm and its samples have the right length.
  void warm_up() {
    // The first call initialises the function's statics, so it does not count as warm-up time.
    if (State first = make_state(gating_.rehearsal()); !enter(first) || options_->dry_run) {
      return;
    }
    const auto start = clock_->wall();
    // One sample that looks long enough may only have been interrupted, so wait for two in a row.
    for (int long_enough = 0; long_enough < 2 || clock_->wall() - start < options_->warm_up_time;) {
      const std::optional<Sample> taken = take();
      if (!taken) {
        return;
      }
      const std::int64_t next = fixed_iterations().value_or(count_after(*taken));
      long_enough = next < 2 * iterations_ ? long_enough + 1 : 0;
      iterations_ = next;
    }
  }

  /// Takes one sample and keeps it.
  void sample() {
    std::optional<Sample> taken = take();
    if (!taken) {
      return;
    }
    const double seconds = (taken->device ? taken->device->time : taken->host).count();
    times_.push_back(seconds / static_cast<double>(iterations_));
    host_times_.push_back(taken->host.count() / static_cast<double>(iterations_));
    cpu_ += taken->cpu;
    keep_rate(byte_rates_, taken->bytes, seconds);
    keep_rate(item_rates_, taken->items, seconds);
    if (taken->device && !taken->device->throttling.empty()) {
      ++throttled_;
      throttling_ = taken->device->throttling;
    }
    last_ = std::move(*taken);
  }

  /// Whether the case wants no more samples, after `elapsed` of taking them.
  [[nodiscard]] bool done(Seconds elapsed) const {
    return !live() || should_stop(times_, elapsed, *options_);
  }

  /// Whether the case has neither skipped nor failed.
  [[nodiscard]] bool live() const { return !early_end_; }

  [[nodiscard]] const Case& subject() const { return *case_; }

  /// Sums up the samples. `baseline`, unless null, took its own in the same rounds.
  [[nodiscard]] Outcome outcome(const Sampler* baseline) const {
    if (early_end_) {
      return *early_end_;
    }
    const std::int64_t total = iterations_ * std::ssize(times_);
    const bool comparable = baseline != nullptr && baseline->live();
    return Measurement{
        .median = Seconds{median(times_)},
        .p99 = Seconds{quantile(times_, 0.99)},
        // Not a median: some operating systems count processor time in ticks longer than a sample.
        .cpu = cpu_ / static_cast<double>(total),
        .noise = noise(times_),
        .settled = has_settled(times_, *options_),
        .samples = times_.size(),
        .iterations = total,
        .ratio = comparable ? paired_ratio(times_, baseline->times_) : std::nullopt,
        .bytes_per_second = median_if_any(byte_rates_),
        .items_per_second = median_if_any(item_rates_),
        .counters = last_.counters,
        .on_device = device_timing(),
        .warnings = warnings(),
    };
  }

 private:
  /// Totals for one loop.
  struct Sample {
    Seconds host{};
    Seconds cpu{};
    Seconds length{};  ///< The longest pass's wall time, with pauses, flushes and captures.
    std::optional<std::int64_t> bytes;
    std::optional<std::int64_t> items;
    Counters counters;
    std::optional<DeviceReading> device;
  };

  [[nodiscard]] std::optional<std::int64_t> fixed_iterations() const {
    if (options_->dry_run) {
      return 1;
    }
    return case_->definition->iterations ? case_->definition->iterations : options_->iterations;
  }

  /// Times the host and then, if the function names one, the device. Returns nothing if the case
  /// skipped or failed.
  std::optional<Sample> take() {
    State host = make_state(gating_.host_pass());
    if (!enter(host)) {
      return std::nullopt;
    }
    Sample taken{host.timed_.wall(), host.timed_.cpu(), host.whole_loop_.wall(),
                 host.bytes_,        host.items_,       std::move(host.counters),
                 std::nullopt};
    if (host.reading_) {
      gating_.note_memory(*host.reading_, iterations_);
    }
    while (host.reading_ && !taken.device) {
      State device = make_state(gating_.device_pass());
      if (!enter(device)) {
        return std::nullopt;
      }
      if (gating_.accept(*device.reading_, iterations_)) {
        taken.length = std::max(taken.length, device.whole_loop_.wall());
        taken.device = std::move(device.reading_);
      }
    }
    return taken;
  }

  /// The iterations for the next sample of the warm-up.
  [[nodiscard]] std::int64_t count_after(const Sample& taken) const {
    const auto to_reach = [&](Seconds found, Seconds target) {
      return next_iteration_count(iterations_, found, target);
    };
    const std::int64_t filling = to_reach(taken.length, options_->sample_time);
    if (!taken.device || case_->mode == Mode::cold) {
      return filling;
    }
    // A slow host fills a sample with only a few iterations, and the two events' overhead would
    // then distort the device's time. So aim for at least 500 us on the device.
    constexpr Seconds dwarfs_the_events{500e-6};
    return std::max(filling, std::min({to_reach(taken.device->time, dwarfs_the_events),
                                       to_reach(taken.length, options_->gate_timeout / 4),
                                       Gating::longest_lap}));
  }

  [[nodiscard]] std::optional<DeviceTiming> device_timing() const {
    if (!last_.device) {
      return std::nullopt;
    }
    const TimingRun pass = gating_.device_pass();
    return DeviceTiming{last_.device->device, pass.mode, Seconds{median(host_times_)},
                        pass.kind == TimingRun::Kind::gated};
  }

  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> found;
    if (auto warning = gating_.warning()) {
      found.push_back(std::move(*warning));
    }
    if (case_->mode == Mode::graph && !last_.device->captured) {
      found.emplace_back("the graph is empty: the loop queued no work on the timed stream");
    }
    if (throttled_ != 0) {
      found.push_back("the device was throttled in " + std::to_string(throttled_) + " of " +
                      std::to_string(times_.size()) + " samples: " + throttling_);
    }
    return found;
  }

  static void keep_rate(std::vector<double>& rates, std::optional<std::int64_t> amount,
                        double seconds) {
    if (amount && seconds > 0) {
      rates.push_back(static_cast<double>(*amount) / seconds);
    }
  }

  static std::optional<double> median_if_any(std::span<const double> values) {
    return values.empty() ? std::nullopt : std::optional{median(values)};
  }

  [[nodiscard]] State make_state(const TimingRun& pass) const {
    return {case_->arguments, iterations_, pass, *clock_};
  }

  /// Calls the function, and tells whether `state` now holds a sample.
  bool enter(State& state) {
    if (live()) {
      early_end_ = call(case_->definition->function, state);
    }
    // Once a case has been timed on a device, or is registered to be, every call must be.
    needs_device_ = needs_device_ || case_->mode || state.reading_;
    if (live() && needs_device_ && !state.reading_) {
      early_end_ =
          Failed{"the benchmark named no stream; call time_on() before the loop, each time"};
    }
    return live();
  }

  /// Calls `function`, and returns what went wrong, if anything did.
  static std::optional<Outcome> call(const Benchmark::Function& function, State& state) {
    try {
      function(state);
    } catch (const std::exception& error) {
      return Failed{error.what()};
    } catch (...) {
      return Failed{"the benchmark threw something that is not a std::exception"};
    }
    if (state.skip_reason_) {
      return Skipped{*state.skip_reason_};
    }
    if (state.phase_ == State::Phase::before_loop) {
      return Failed{"the benchmark never ran `for (auto _ : state)`; run it, or call skip()"};
    }
    if (state.phase_ == State::Phase::in_loop) {
      return Failed{"the benchmark left its loop early; finish it, or call skip()"};
    }
    return std::nullopt;
  }

  const Case* case_;
  const RunOptions* options_;
  const Clock* clock_;
  std::int64_t iterations_;  // in each sample
  Gating gating_;
  bool needs_device_ = false;
  std::optional<Outcome> early_end_;
  std::vector<double> times_;  // seconds for an iteration, one for each sample
  std::vector<double> host_times_;
  std::vector<double> byte_rates_;
  std::vector<double> item_rates_;
  Seconds cpu_{};
  Sample last_;
  std::size_t throttled_ = 0;  // samples
  std::string throttling_;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
