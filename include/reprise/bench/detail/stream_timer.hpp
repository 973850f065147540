#pragma once

#include <reprise/bench/detail/backends.hpp>
#include <reprise/bench/detail/cache_flusher.hpp>
#include <reprise/bench/detail/device_timer.hpp>
#include <reprise/bench/detail/stopwatch.hpp>
#include <reprise/bench/mode.hpp>
#include <reprise/detail/base/stream_gate.hpp>
#include <reprise/detail/base/text.hpp>
#include <reprise/event.hpp>
#include <reprise/memory.hpp>
#include <reprise/stream.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

namespace reprise::inline REPRISE_ABI::bench::detail {

/// Times a loop's work on one stream, which is current for as long as this lives.
template <DeviceTag Tag>
class StreamTimer final : public DeviceTimer {
  using Support = TimingSupport<reprise::detail::BackendOf<Tag>>;
  using Graph = typename Support::Graph;

 public:
  /// Everything is allocated here, since allocating would block behind a gate, and would end a
  /// capture.
  StreamTimer(const Stream<Tag>& stream, const TimingRun& pass)
      : stream_{stream}, current_{stream}, pass_{pass} {
    if (runs_as(Mode::cold)) {
      flusher_.emplace(stream.device());
    }
  }

  /// Waits for the stream. After an exception the function's own memory is freed next, and queued
  /// work may still use it.
  ~StreamTimer() override {
    gate_.reset();
    if (capturing_) {
      Graph::abandon_capture(stream_.native_handle());
    }
    try {
      stream_.synchronize();
    } catch (...) {
      // A loop that ran to its end has synchronised, and one that did not has failed already.
    }
  }

  void start(Stopwatch& host) override {
    if (flusher_) {
      flusher_->flush(stream_);
    }
    stream_.synchronize();
    if (runs_as(Mode::graph)) {
      allocated_before_ = allocated();
      Graph::begin_capture(stream_.native_handle());
      capturing_ = true;
    } else {
      begin_timing(host);
    }
  }

  void stop(Stopwatch& host) override {
    if (std::exchange(capturing_, false)) {
      graph_.emplace(stream_.native_handle());
      reading_.captured = reading_.captured || !graph_->empty();
      const std::size_t now = std::max(allocated(), allocated_before_);
      reading_.kept_bytes = std::max(reading_.kept_bytes, now - allocated_before_);
      // Otherwise the timed launch would include the upload.
      submit_graph(&Graph::upload);
      stream_.synchronize();
      begin_timing(host);
      submit_graph(&Graph::launch);
    }
    end_timing(host);
    graph_.reset();
  }

  DeviceReading finish() override {
    const Device<Tag> device = stream_.device();
    reading_.device = reprise::detail::text(device, " (", device.name(), ')');
    if (pass_.kind != TimingRun::Kind::host) {  // in the rehearsal too: the first query is slow
      reading_.throttling = Support::throttling(device.index());
    }
    return std::move(reading_);
  }

  [[nodiscard]] const std::optional<CacheFlusher<Tag>>& flusher() const { return flusher_; }

 private:
  void submit_graph(void (Graph::*submit)(typename Stream<Tag>::NativeHandle)) {
    const auto lock = reprise::detail::Inside::of(stream_)->exclude_waits();
    (*graph_.*submit)(stream_.native_handle());
  }

  [[nodiscard]] bool runs_as(Mode mode) const {
    return pass_.mode == mode && pass_.kind != TimingRun::Kind::rehearsal;
  }

  [[nodiscard]] bool times_device() const {
    return pass_.kind == TimingRun::Kind::gated || pass_.kind == TimingRun::Kind::ungated;
  }

  [[nodiscard]] std::size_t allocated() const { return memory_allocated<Tag>(stream_.device()); }

  void begin_timing(Stopwatch& host) {
    if (!times_device()) {
      return host.start();
    }
    if (pass_.kind == TimingRun::Kind::gated &&
        !reading_.timed_out) {  // one timeout spoils the pass
      gate_.emplace(stream_, pass_.gate_timeout);
    }
    start_.record(stream_);
  }

  void end_timing(Stopwatch& host) {
    if (!times_device()) {
      stream_.synchronize();
      return host.stop();
    }
    end_.record(stream_);
    if (gate_) {
      reading_.timed_out = !gate_->open();
      gate_.reset();
    }
    stream_.synchronize();
    reading_.time += start_.elapsed_time(end_);
  }

  Stream<Tag> stream_;
  StreamGuard<Tag> current_;
  TimingRun pass_;
  TimedEvent<Tag> start_;  // after `current_`, so that these are on the stream's device
  TimedEvent<Tag> end_;
  std::optional<CacheFlusher<Tag>> flusher_;
  std::optional<reprise::detail::StreamGate> gate_;
  std::optional<Graph> graph_;
  bool capturing_ = false;
  std::size_t allocated_before_ = 0;  // when the capture began
  DeviceReading reading_;
};

}  // namespace reprise::inline REPRISE_ABI::bench::detail
