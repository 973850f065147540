#pragma once

#include <reprise/bench/detail/definition.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/bench/state.hpp>
#include <reprise/detail/base/inside.hpp>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::bench {

/// A function to time, and its options. `REPRISE_BENCHMARK` or `Registry::add` makes one. Each
/// option returns `this`, so that they chain.
///
/// Options are set before `main`, where nothing could catch an exception. So a bad one is
/// remembered, and thrown as `Error` when the benchmarks are listed or run.
class Benchmark {
 public:
  /// The function to time. It is called once for each sample, or twice if it calls `time_on`.
  using Function = std::function<void(State&)>;

  /// Replaces the name. A case's arguments follow it, as in "copy/1024".
  Benchmark* name(std::string text) {
    inside_.name = std::move(text);
    return this;
  }

  /// Adds a case with one argument, which the function reads as `state.range(0)`.
  Benchmark* arg(std::int64_t value) { return args({value}); }

  /// Adds one case with several arguments.
  Benchmark* args(std::vector<std::int64_t> values) {
    inside_.argument_lists.push_back(std::move(values));
    return this;
  }

  /// Adds cases for `low`, for `high`, and for each power of `multiplier` between them.
  Benchmark* range(std::int64_t low, std::int64_t high, std::int64_t multiplier = 8) {
    if (low < 0 || high < low || multiplier < 2) {
      inside_.bad_option = "range(" + std::to_string(low) + ", " + std::to_string(high) + ", " +
                           std::to_string(multiplier) +
                           ") needs 0 <= low <= high and a multiplier of 2 or more";
      return this;
    }
    arg(low);
    for (std::int64_t power = 1; power < high;) {
      if (power > low) {
        arg(power);
      }
      power = power > high / multiplier ? high : power * multiplier;  // cannot overflow
    }
    return high == low ? this : arg(high);
  }

  /// Makes a case in each of these modes for each list of arguments, as in "copy/1024/cold". The
  /// function must call `time_on`. Without this option, one that does is timed in `Mode::batch`.
  Benchmark* modes(std::vector<Mode> values) {
    inside_.modes = std::move(values);
    return this;
  }

  /// Alternates the samples of each case with those of the case of `other` that has the same
  /// arguments and mode, and reports the ratio of their times.
  Benchmark* baseline(std::string other) {
    inside_.baseline = std::move(other);
    return this;
  }

  /// Fixes the iterations in each sample, which are otherwise chosen to fill a few milliseconds.
  Benchmark* iterations(std::int64_t count) {
    if (count < 1) {
      inside_.bad_option = "iterations(" + std::to_string(count) + ") needs 1 or more";
    }
    inside_.iterations = count;
    return this;
  }

 private:
  friend reprise::detail::Inside;

  Benchmark(reprise::detail::Inside::Key /*key*/, std::string name, Function function) {
    inside_.name = std::move(name);
    inside_.function = std::move(function);
  }

  detail::Definition inside_;
};

}  // namespace reprise::inline REPRISE_ABI::bench
