#pragma once

// The concepts that a back end must satisfy for the layers above it.

#include <reprise/detail/base/bytes.hpp>
#include <reprise/detail/base/has_flag.hpp>
#include <reprise/detail/program/graph.hpp>
#include <reprise/device_properties.hpp>
#include <reprise/event_flags.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace reprise::inline REPRISE_ABI::detail {

struct StreamInfo {
  int device = 0;
  int priority = 0;
  std::uint64_t id = 0;  ///< Unlike a handle, an id is never reused in this process.
};

enum class MemoryKind : std::uint8_t { unknown, device, pinned, managed };

/// The allocation that an address lies in.
struct Location {
  MemoryKind kind = MemoryKind::unknown;
  Range range{};
  std::uint64_t id = 0;  ///< Unlike its address, no later allocation has it.
};

using HostFunction = void (*)(void*);

template <class B>
concept DeviceBackend = requires(int device) {
  { B::name } -> std::convertible_to<const char*>;
  { B::device_count() } noexcept -> std::same_as<int>;
  B::require_devices();  // throws, with the reason, if there are none
  B::init(device);
  { B::current_device() } -> std::same_as<int>;
  { B::is_current(device) } -> std::same_as<bool>;  // and this thread has its context
  B::set_device(device);
  typename B::OnDevice;  // makes a device current while it lives
  { B::properties(device) } -> std::same_as<DeviceProperties>;
  { B::free_memory(device) } -> std::same_as<std::size_t>;
  { B::architecture(device) } -> std::same_as<std::string>;
  { B::multiprocessors(device) } -> std::same_as<int>;  // far quicker than `properties`
  B::synchronize_device(device);
  { B::driver_version() } -> std::same_as<Version>;
  { B::runtime_version() } -> std::same_as<Version>;
};

template <class B>
concept StreamBackend = requires(int device, typename B::Stream stream, typename B::Event event) {
  { B::create_stream(device, 0) } -> std::same_as<typename B::Stream>;
  { B::destroy(stream) } noexcept;  // does not wait
  { B::describe(stream) } -> std::same_as<StreamInfo>;
  { B::same_on_all_threads(stream) } -> std::same_as<typename B::Stream>;
  { B::query(stream) } -> std::same_as<bool>;
  B::synchronize(stream);
  B::enqueue(stream, HostFunction{}, nullptr);

  { B::create_event(device, EventFlags::none) } -> std::same_as<typename B::Event>;
  { B::destroy(event) } noexcept;
  B::record(event, stream);
  B::wait(stream, event);
  { B::query(event) } -> std::same_as<bool>;
  B::synchronize(event);
  { B::elapsed_ms(event, event) } -> std::same_as<std::optional<float>>;  // none until both finish
};

template <class B>
concept MemoryBackend = requires(int device, typename B::Stream stream, void* pointer,
                                 std::size_t bytes, std::span<const Range> ranges) {
  // These three return null when memory has run out. `allocate_like` maps memory as a
  // `MappingLayout` says, and gives the place of the first range.
  { B::allocate(device, bytes) } -> std::same_as<void*>;
  { B::allocate_like(device, ranges) } -> std::same_as<std::shared_ptr<std::byte>>;
  { B::allocate_pinned(bytes) } -> std::same_as<std::shared_ptr<std::byte>>;
  { B::deallocate(device, pointer) } noexcept;
  { B::page_bytes(device) } -> std::same_as<std::size_t>;  // what `allocate_like` maps at a time
  { B::locate(Address{}) } -> std::same_as<Location>;
  { B::with_neighbours(Range{}) } -> std::same_as<Range>;  // for memory that is mapped in pieces
  { B::device_of(pointer) } -> std::same_as<int>;          // throws if no device can reach it

  B::copy(pointer, pointer, bytes, stream);
  B::copy_between(pointer, device, pointer, device, bytes, stream);
  B::upload(pointer, pointer, bytes, stream);    // the source may be freed on return
  B::download(pointer, pointer, bytes, stream);  // and waits for the stream
  B::fill(pointer, std::uint32_t{}, FillOp{}, stream);
};

/// The part of stream capture that streams and tensors need. The rest is in `B::Graphs`, a
/// `GraphBackend` that is only declared here, so that the device layer compiles quickly without it.
template <class B>
concept CaptureAware = requires(typename B::Stream stream) {
  { B::is_capturing(stream) } -> std::same_as<bool>;
  B::keep_in_capture(stream, HostFunction{}, nullptr);  // calls it after the graph's last use
  typename B::RelaxedCaptureMode;  // while it lives, this thread's calls do not break its capture
  typename B::Graphs;
  typename B::ForeignGraph;  // a graph that other code captured, for `Graphs::read`
};

template <class B>
concept Backend = DeviceBackend<B> && StreamBackend<B> && MemoryBackend<B> && CaptureAware<B>;

/// The messages that both back ends give for the mistakes that end a capture.
namespace capture_mistake {

inline constexpr const char* waited =
    "the function synchronised, queried a stream or event, or read a value to the host while it "
    "was being captured; nothing runs during a capture, so keep values on the device, or set "
    "CompileOptions::warm_up if it waits only on first meeting a shape. Its writes were not kept, "
    "so first reset anything that it sets up only once";
inline constexpr const char* unjoined =
    "the function forked work to another stream and never joined it; make the current stream "
    "wait for that one before returning";
inline constexpr const char* isolated =
    "a captured stream waited on work outside its capture; wait for that work before capturing";
inline constexpr const char* broken =
    "the capture was broken by a launch that failed, as one with too many threads does, or by a "
    "call that captures forbid, such as synchronising, allocating "
    "with cudaMalloc, or cudaDeviceSynchronize on any thread; remove the call, set "
    "CompileOptions::warm_up if it comes only on first meeting a shape, or retry if it came from "
    "another thread";
inline constexpr const char* conditional =
    "the graph has a conditional node, whose handle is a small number that cannot be found among "
    "its kernels' parameters; write the work with while_loop or if_else, and compile that";
inline constexpr const char* escaped =
    "Some work escaped the capture, as a kernel on stream 0 does: launch on current_stream()";

}  // namespace capture_mistake
}  // namespace reprise::inline REPRISE_ABI::detail
