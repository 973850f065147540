#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/cpu/kernels.hpp>
#include <reprise/detail/cpu/worker.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/event_flags.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace reprise::inline REPRISE_ABI::detail::host {

/// A capture in progress.
struct OpenCapture {
  Capture capture;
  std::vector<std::shared_ptr<void>> kept;
  bool open = true;
  bool broken = false;

  /// Returns the new node's number.
  template <class = void>  // see backend_of.hpp
  std::uint32_t add(Node node, KernelHandle kernel, const std::vector<std::uint32_t>& awaited) {
    if (broken) throw CaptureError(capture_mistake::broken);
    if (KernelOp* op = kernel_op(node)) op->kernel = intern(capture.kernels, kernel);
    const auto number = static_cast<std::uint32_t>(capture.graph.nodes.size());
    capture.graph.nodes.push_back(std::move(node));
    for (const std::uint32_t before : awaited) capture.graph.edges.push_back({before, number});
    return number;
  }
};

/// A stream's or an event's place in a capture: the nodes that come directly before it.
struct Frontier {
  std::shared_ptr<OpenCapture> in;
  std::vector<std::uint32_t> nodes;

  [[nodiscard]] bool capturing() const { return in && in->open; }
};

struct NativeStream {
  StreamInfo info;
  std::shared_ptr<Worker<>> worker;
  Frontier frontier{};
};

struct NativeEvent {
  std::shared_future<Worker<>::Time> reached;
  Frontier frontier;
};

/// Streams and events that behave as CUDA's do, in and out of a capture. One lock guards all
/// their members.
template <class = void>
struct REPRISE_DETAIL_VISIBLE Streams {
  using Stream = NativeStream*;
  using Event = NativeEvent*;

  /// Priorities have the range of a recent GPU, and no effect.
  static Stream create_stream(int device, int priority) {
    const auto lock = locked();
    std::erase_if(all().workers, [](const auto& entry) { return entry.second->ended(); });
    auto stream = std::make_unique<NativeStream>(NativeStream{
        {device, std::clamp(priority, -5, 0), ++all().last_id}, std::make_shared<Worker<>>()});
    all().workers.emplace_back(device, stream->worker);
    return stream.release();
  }

  static void destroy(Stream stream) noexcept {
    if (Process::forked()) return;
    stream->worker->close();
    delete stream;
  }

  static Stream same_on_all_threads(Stream stream) noexcept { return stream; }

  static StreamInfo describe(Stream stream) {
    if (stream == nullptr) throw ArgumentError("a cpu stream's handle cannot be null");
    return stream->info;
  }

  static bool query(Stream stream) { return worker_of(stream).idle(); }
  static void synchronize(Stream stream) { worker_of(stream).drain(); }

  static void synchronize_device(int device) {
    std::vector<std::shared_ptr<Worker<>>> workers;
    {
      const auto lock = locked();
      for (const auto& [owner, worker] : all().workers) {
        if (owner == device) workers.push_back(worker);
      }
    }
    for (const auto& worker : workers) worker->drain();
  }

  /// Queues a node's work, or adds the node to the stream's capture.
  static void submit(Stream stream, Node node, KernelHandle kernel = nullptr) {
    const auto lock = locked();
    Frontier& frontier = stream->frontier;
    if (!frontier.capturing()) {
      return stream->worker->push([queued = std::move(node), kernel] { run(queued, kernel); });
    }
    frontier.nodes = {frontier.in->add(std::move(node), kernel, frontier.nodes)};
  }

  static void enqueue(Stream stream, HostFunction function, void* argument) {
    submit(stream, {HostOp{}, two_words(bits_as<Address>(function), address_of(argument))});
  }

  static Event create_event(int /*device*/, EventFlags /*flags*/) { return new NativeEvent; }
  static void destroy(Event event) noexcept { delete event; }

  static void record(Event event, Stream stream) {
    const auto lock = locked();
    if (stream->frontier.capturing()) {
      *event = {{}, stream->frontier};
      return;
    }
    *event = {stream->worker->mark(), {}};
  }

  static void wait(Stream stream, Event event) {
    const auto lock = locked();
    Frontier& frontier = stream->frontier;
    if (!frontier.capturing() && event->frontier.capturing()) {
      frontier = event->frontier;
    } else if (!frontier.capturing()) {
      if (event->reached.valid()) stream->worker->push([done = event->reached] { done.wait(); });
    } else if (frontier.in == event->frontier.in) {
      for (const std::uint32_t node : event->frontier.nodes) {
        if (std::ranges::count(frontier.nodes, node) == 0) frontier.nodes.push_back(node);
      }
    } else if (event->reached.valid() || event->frontier.capturing()) {
      refuse(frontier, capture_mistake::isolated);
    }
  }

  static bool query(Event event) {
    const auto reached = future_of(event);
    return !reached.valid() ||
           reached.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  static void synchronize(Event event) {
    if (const auto reached = future_of(event); reached.valid()) reached.wait();
  }

  static std::optional<float> elapsed_ms(Event start, Event end) {
    if (!query(start) || !query(end)) return std::nullopt;
    return std::chrono::duration<float, std::milli>(future_of(end).get() - future_of(start).get())
        .count();
  }

  static bool is_capturing(Stream stream) {
    const auto lock = locked();
    return stream != nullptr && stream->frontier.capturing();
  }

  static void keep_in_capture(Stream stream, HostFunction release, void* kept) {
    const auto lock = locked();
    stream->frontier.in->kept.emplace_back(kept, release);
  }

 protected:
  static std::unique_lock<std::mutex> locked() {
    Process::require_not_forked();
    return std::unique_lock(all().mutex);
  }

 private:
  struct All {
    std::mutex mutex;
    // These are not `weak_ptr`s: seeing that one has expired would not make its worker's writes
    // visible to this thread.
    std::vector<std::pair<int, std::shared_ptr<Worker<>>>> workers;
    std::uint64_t last_id = 0;
  };

  static All& all() {
    static auto* const shared = new All;  // never destroyed: global streams outlive statics
    return *shared;
  }

  [[noreturn]] static void refuse(const Frontier& frontier, const char* mistake) {
    frontier.in->broken = true;
    throw CaptureError(mistake);
  }

  static Worker<>& worker_of(Stream stream) {
    const auto lock = locked();
    if (stream->frontier.capturing()) refuse(stream->frontier, capture_mistake::waited);
    return *stream->worker;
  }

  static decltype(NativeEvent::reached) future_of(Event event) {
    const auto lock = locked();
    if (event->frontier.capturing()) refuse(event->frontier, capture_mistake::waited);
    return event->reached;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::host
