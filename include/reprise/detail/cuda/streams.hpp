#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/base/has_flag.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/event_flags.hpp>
#include <reprise/ipc_event_handle.hpp>

#include <unistd.h>

#include <cstdint>
#include <optional>

namespace reprise::inline REPRISE_ABI::detail::cuda {

struct REPRISE_DETAIL_VISIBLE Streams {
  using Stream = cudaStream_t;
  using Event = cudaEvent_t;

  static Stream create_stream(int device, int priority) {
    const Devices::OnDevice on(device);
    const RelaxedCaptureMode relaxed;
    Stream stream = nullptr;
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority),
          "cudaStreamCreateWithPriority");
    return stream;
  }

  static void destroy(Stream stream) noexcept {
    if (!Process::forked()) ignore(cudaStreamDestroy(stream));
  }

  /// Stream 0 is another stream on each thread of code that was built for per-thread default
  /// streams. The legacy stream is one stream everywhere, and CUDA orders it with all of those.
  static Stream same_on_all_threads(Stream stream) noexcept {
    return stream == nullptr ? cudaStreamLegacy : stream;
  }

  static StreamInfo describe(Stream stream) {
    if (stream == cudaStreamPerThread) {
      throw ArgumentError(
          "cudaStreamPerThread is another stream on each thread, so it cannot be borrowed; "
          "make a Stream for each thread");
    }
    StreamInfo info;
    unsigned long long id = 0;
    check(cudaStreamGetDevice(stream, &info.device), "cudaStreamGetDevice");
    check(cudaStreamGetPriority(stream, &info.priority), "cudaStreamGetPriority");
    check(cudaStreamGetId(stream, &id), "cudaStreamGetId");
    info.id = id;
    return info;
  }

  static bool query(Stream stream) { return ready(cudaStreamQuery(stream), "cudaStreamQuery"); }

  static void synchronize(Stream stream) {
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }

  static void enqueue(Stream stream, HostFunction function, void* argument) {
    check(cudaLaunchHostFunc(stream, function, argument), "cudaLaunchHostFunc");
  }

  static Event create_event(int device, EventFlags flags) {
    const Devices::OnDevice on(device);
    unsigned native = has(flags, EventFlags::timing) ? 0U : unsigned{cudaEventDisableTiming};
    if (has(flags, EventFlags::blocking)) native |= cudaEventBlockingSync;
    if (has(flags, EventFlags::interprocess)) native |= cudaEventInterprocess;
    Event event = nullptr;
    check(cudaEventCreateWithFlags(&event, native), "cudaEventCreateWithFlags");
    return event;
  }

  static void destroy(Event event) noexcept {
    if (!Process::forked()) ignore(cudaEventDestroy(event));
  }

  static void record(Event event, Stream stream) {
    check(cudaEventRecord(event, stream), "cudaEventRecord");
  }

  static void wait(Stream stream, Event event) {
    check(cudaStreamWaitEvent(stream, event, 0), "cudaStreamWaitEvent");
  }

  static bool query(Event event) { return ready(cudaEventQuery(event), "cudaEventQuery"); }

  static void synchronize(Event event) {
    check(cudaEventSynchronize(event), "cudaEventSynchronize");
  }

  static std::optional<float> elapsed_ms(Event start, Event end) {
    float ms = 0;
    if (!ready(cudaEventElapsedTime(&ms, start, end), "cudaEventElapsedTime")) return std::nullopt;
    return ms;
  }

  /// The bytes of an `IpcEventHandle`.
  struct ExportedEvent {
    cudaIpcEventHandle_t cuda;
    std::int64_t process;  ///< The id of the exporting process, which cannot open it.
  };

  static IpcEventHandle export_event(Event event) {
    ExportedEvent exported{{}, getpid()};
    check(cudaIpcGetEventHandle(&exported.cuda, event), "cudaIpcGetEventHandle");
    return {bits_as<decltype(IpcEventHandle::bytes)>(exported)};
  }

  static Event import_event(int device, const IpcEventHandle& handle) {
    const Devices::OnDevice on(device);
    Event event = nullptr;
    const auto exported = bits_as<ExportedEvent>(handle.bytes);
    const cudaError_t status = cudaIpcOpenEventHandle(&event, exported.cuda);
    // Processes in two containers can share a process id, so it is checked only to explain a
    // failure.
    if (status != cudaSuccess && exported.process == getpid()) {
      ignore(status);
      throw ArgumentError(
          "an interprocess event cannot be opened in the process that made it; use the event "
          "itself");
    }
    check(status, "cudaIpcOpenEventHandle");
    return event;
  }
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
