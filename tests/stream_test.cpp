// Devices, streams and events.

#include <reprise/concepts.hpp>
#include <reprise/device.hpp>
#include <reprise/event.hpp>
#include <reprise/stream.hpp>

#include <atomic>
#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <type_traits>
#include <unordered_set>
#include <vector>

#include "support/devices.hpp"

namespace {

using namespace std::chrono_literals;
using rp::detail::text;
using rp::test::Gate;
using rp::test::require_device;
using rp::test::require_devices;
using CpuDevice = rp::Device<rp::cpu>;
using CpuStream = rp::Stream<rp::cpu>;

static_assert(rp::DeviceTag<rp::cpu> && rp::DeviceTag<rp::gpu<>> && rp::DeviceTag<rp::gpu<3>>);
static_assert(!rp::DeviceTag<int>);
static_assert(rp::StreamLike<CpuStream> && rp::StreamLike<rp::Stream<>> &&
              !rp::StreamLike<CpuDevice>);
static_assert(rp::EventLike<rp::Event<rp::cpu>> && rp::EventLike<rp::Event<>>);
static_assert(rp::TimedEventLike<rp::TimedEvent<>> && !rp::TimedEventLike<rp::Event<>>);
static_assert(!std::is_constructible_v<rp::Stream<>, int>);

template <template <class> class Of>
constexpr bool converts_by_tag = std::is_convertible_v<Of<rp::gpu<0>>, Of<rp::gpu<>>> &&
                                 !std::is_convertible_v<Of<rp::gpu<>>, Of<rp::gpu<0>>> &&
                                 std::is_constructible_v<Of<rp::gpu<0>>, Of<rp::gpu<>>> &&
                                 !std::is_constructible_v<Of<rp::gpu<0>>, Of<rp::gpu<1>>> &&
                                 !std::is_constructible_v<Of<rp::gpu<>>, Of<rp::cpu>>;
template <class Tag>
using DeviceOf = rp::Device<Tag>;
template <class Tag>
using StreamOf = rp::Stream<Tag>;
template <class Tag>
using EventOf = rp::Event<Tag>;
static_assert(converts_by_tag<DeviceOf> && converts_by_tag<StreamOf> && converts_by_tag<EventOf>);

/// Keeps what `work` makes current away from the other cases.
template <class Work>
auto on_new_thread(Work work) {
  return std::async(std::launch::async, work).get();
}

/// Asks an event, since a GPU stream that has only been told to wait may hold no work at all.
template <class Tag>
bool is_held(const rp::Stream<Tag>& stream) {
  return !stream.record_event().query();
}

}  // namespace

REPRISE_TEST_BOTH("a device and the free functions tell the same facts", "[device]") {
  require_device<TestType>();
  const rp::Device<TestType> device(0);
  CHECK(device.index() == 0);
  CHECK(device == rp::current_device<TestType>());
  CHECK(text(device) == (rp::GpuTag<TestType> ? "gpu:0" : "cpu:0"));
  CHECK(std::unordered_set{device, rp::Device<TestType>()}.size() == 1);

  CHECK(!device.name().empty());
  CHECK(rp::get_device_name<TestType>() == device.name());
  CHECK(rp::get_device_capability<TestType>(0) == device.capability());
  CHECK(rp::get_device_properties<TestType>(device).total_memory > 0);
  CHECK(device.properties().multiprocessor_count > 0);
  CHECK((device.capability() > rp::Capability{}) == rp::GpuTag<TestType>);
  CHECK((rp::driver_version<TestType>().major >= 12) == rp::GpuTag<TestType>);
  CHECK((rp::runtime_version<TestType>().major >= 12) == rp::GpuTag<TestType>);

  rp::init<TestType>();
  CHECK(rp::is_initialized<TestType>());
  CHECK(rp::is_initialized<TestType>(device));
}

REPRISE_TEST_BOTH("a bad ordinal throws and gives the device count", "[device]") {
  require_device<TestType>();
  const int count = rp::device_count<TestType>();
  const int bad = GENERATE_COPY(-1, count, 1000);
  const std::string told = text("the device count is ", count);
  CHECK_ERROR(rp::Device<TestType>(bad), rp::ArgumentError, told);
  CHECK_ERROR(rp::set_device<TestType>(bad), rp::ArgumentError, told);
  CHECK_ERROR(rp::default_stream<TestType>(bad), rp::ArgumentError, told);
  CHECK_ERROR(rp::Stream<TestType>(bad, rp::Priority::normal), rp::ArgumentError, told);
  CHECK(rp::current_device<TestType>().index() == 0);
}

TEST_CASE("a tag with an ordinal takes only that device", "[device]") {
  CHECK_ERROR(rp::Device<rp::gpu<0>>(1), rp::ArgumentError, "gpu<0> cannot name gpu:1");
  CHECK(!rp::is_available<rp::gpu<63>>());
  require_device();
  const rp::Stream<rp::gpu<0>> fixed;
  const rp::Stream<> any = fixed;
  CHECK(rp::Stream<rp::gpu<0>>(any) == fixed);
  CHECK_ERROR(rp::Stream<rp::gpu<1>>(any), rp::ArgumentError, "gpu<1> cannot name gpu:0");
  CHECK_ERROR(rp::Event<rp::gpu<1>>(any.record_event()), rp::ArgumentError, "cannot name gpu:0");
  CHECK_ERROR(rp::Device<rp::gpu<1>>(any.device()), rp::ArgumentError, "cannot name gpu:0");
}

REPRISE_TEST_BOTH("the current device is per thread, and its guards nest and restore", "[device]") {
  require_devices<TestType>(3);
  using Device = rp::Device<TestType>;
  {
    const rp::DeviceGuard outer(Device(1));
    CHECK(Device().index() == 1);
    CHECK(rp::Stream<TestType>().device() == Device(1));
    CHECK(on_new_thread([] { return rp::current_device<TestType>().index(); }) == 0);
    const auto fail_inside = [] {
      const rp::DeviceGuard<TestType> inner(2);
      throw std::logic_error(text(Device()));
    };
    CHECK_ERROR(fail_inside(), std::logic_error, text(Device(2)));
    CHECK(Device().index() == 1);
    rp::set_device<TestType>(2);
    CHECK(Device().index() == 2);
  }
  CHECK(Device().index() == 0);
}

REPRISE_TEST_BOTH("synchronizing a device waits for all its streams, dropped ones too",
                  "[device]") {
  require_device<TestType>();
  std::atomic<int> finished = 0;
  const auto slow = [&] { std::this_thread::sleep_for(10ms), ++finished; };
  const rp::Stream<TestType> kept;
  kept.enqueue(slow);
  rp::Stream<TestType>().enqueue(slow);
  rp::synchronize<TestType>();
  CHECK(finished == 2);
}

TEST_CASE("synchronizing a device shows the writes of a stream that is long gone", "[device]") {
  using Backend = rp::detail::CpuBackend;
  int written = 0;  // not atomic, so that ThreadSanitizer checks the order
  const auto handle = Backend::create_stream(0, 0);
  Backend::enqueue(handle, [](void* target) { *static_cast<int*>(target) = 1; }, &written);
  Backend::destroy(handle);
  std::this_thread::sleep_for(20ms);  // for its thread to end
  rp::synchronize<rp::cpu>();
  CHECK(written == 1);
}

TEST_CASE("one device can be synchronized while a thread waits for another", "[device]") {
  const CpuStream busy(CpuDevice(1));
  Gate gate(busy);
  auto waiting = std::async(std::launch::async, [] { CpuDevice(1).synchronize(); });
  std::this_thread::sleep_for(20ms);  // only makes it likely that the other thread is first
  CpuDevice(2).synchronize();
  CHECK(!busy.query());
  gate.open();
  waiting.get();
}

REPRISE_TEST_BOTH("the default stream of a device is always the same stream", "[stream]") {
  require_device<TestType>();
  const auto stream = rp::default_stream<TestType>();
  CHECK(stream.native_handle() != nullptr);
  CHECK(stream == rp::current_stream<TestType>());
  CHECK(stream == on_new_thread([] { return rp::default_stream<TestType>(0); }));
  const rp::StreamGuard guard{rp::Stream<TestType>()};
  CHECK(stream == rp::default_stream<TestType>());
}

REPRISE_TEST_BOTH("100 live streams have 100 ids, and copies share one", "[stream]") {
  require_device<TestType>();
  const std::vector<rp::Stream<TestType>> streams(100);
  std::unordered_set<std::uint64_t> ids;
  std::unordered_set<rp::Stream<TestType>> distinct;
  for (const auto& stream : streams) {
    ids.insert(stream.id());
    distinct.insert({stream, stream});
  }
  CHECK(ids.size() == 100);
  CHECK(distinct.size() == 100);
  CHECK(streams[0] != streams[1]);
  CHECK(distinct.find(streams[7])->native_handle() == streams[7].native_handle());
}

REPRISE_TEST_BOTH("a priority reads back, and one out of range is clamped", "[stream]") {
  require_device<TestType>();
  using Stream = rp::Stream<TestType>;
  CHECK(Stream().priority() == rp::Priority::normal);
  CHECK(Stream(rp::Priority{1000}).priority() == rp::Priority::normal);
  const rp::Priority most = Stream(rp::Priority{-1000}).priority();
  CHECK(most > rp::Priority{-1000});
  CHECK(most <= rp::Priority::high);
  CHECK(Stream(most).priority() == most);

  const Stream high(0, rp::Priority::high);
  CHECK(high.priority() == rp::Priority::high);
  CHECK(text(high) == text("Stream(", high.device(), ", id ", high.id(), ", priority -1)"));
}

REPRISE_TEST_BOTH("the current stream is per thread, and its guards nest and restore", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> a;
  const rp::Stream<TestType> b;
  const auto current = [] { return rp::current_stream<TestType>(); };
  {
    const rp::StreamGuard outer(a);
    CHECK(on_new_thread(current) == rp::default_stream<TestType>());
    CHECK(on_new_thread([&] { return rp::set_current_stream(b), current(); }) == b);
    CHECK(current() == a);
    const auto fail_inside = [&] {
      const rp::StreamGuard inner(b);
      throw std::logic_error(text(current()));
    };
    CHECK_ERROR(fail_inside(), std::logic_error, text(b));
    CHECK(current() == a);
  }
  CHECK(current() == rp::default_stream<TestType>());
}

REPRISE_TEST_BOTH("each device has a current stream, and setting it sets the device", "[stream]") {
  require_devices<TestType>(3);
  using Device = rp::Device<TestType>;
  const rp::Stream<TestType> one(Device(1));
  const rp::Stream<TestType> two(Device(2));
  CHECK(rp::default_stream<TestType>(1) != rp::default_stream<TestType>(2));
  {
    const rp::StreamGuard on_one(one);
    {
      const rp::StreamGuard on_two(two);
      CHECK(Device() == Device(2));
      CHECK(rp::current_stream<TestType>() == two);
      CHECK(rp::current_stream<TestType>(1) == one);
      CHECK(rp::current_stream<TestType>(0) == rp::default_stream<TestType>(0));
    }
    CHECK(Device() == Device(1));
    CHECK(rp::current_stream<TestType>(2) == rp::default_stream<TestType>(2));
  }
  CHECK(Device() == Device(0));
  CHECK(on_new_thread([&] { return rp::set_current_stream(two), Device(); }) == Device(2));
}

REPRISE_TEST_BOTH("a stream held busy queries false, and so do its later events", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> stream;
  const auto before = stream.record_event();
  stream.synchronize();
  CHECK(stream.query());
  Gate gate(stream);
  const rp::Event<TestType, rp::EventFlags::blocking> after;
  CHECK(stream.record_event(after) == after);
  CHECK(!stream.query());
  CHECK(before.query());
  CHECK(!after.query());
  gate.open();
  after.synchronize();
  CHECK(after.query());
  stream.synchronize();
  CHECK(stream.query());
}

REPRISE_TEST_BOTH("a stream waits for the work before a stream or an event", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> first;
  const rp::Stream<TestType> second;
  std::atomic<bool> ran = false;
  Gate gate(first);
  first.enqueue([&] { ran = true; });
  SECTION("wait_stream") { second.wait_stream(first); }
  SECTION("wait_event") { second.wait_event(first.record_event()); }
  SECTION("wait") { first.record_event().wait(second); }
  SECTION("record and wait on the current stream") {
    const rp::Event<TestType> event;
    const rp::StreamGuard on_first(first);
    event.record();
    const rp::StreamGuard on_second(second);
    event.wait();
  }
  CHECK(is_held(second));
  gate.open();
  second.synchronize();
  CHECK(ran);
}

REPRISE_TEST_BOTH("waiting covers nothing that is queued or recorded later", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> first;
  const rp::Stream<TestType> second;
  const auto event = first.record_event();
  second.wait_stream(first);
  second.wait_event(event);
  const Gate gate(first);
  event.record(first);
  second.synchronize();
  CHECK(!first.query());
}

TEST_CASE("a stream waits for another device's event, but cannot record it", "[stream]") {
  const CpuStream one(CpuDevice(1));
  const CpuStream two(CpuDevice(2));
  const Gate gate(one);
  const auto event = one.record_event();
  CHECK(event.device() == CpuDevice(1));
  two.wait_event(event);
  CHECK(is_held(two));
  CHECK_ERROR(event.record(two), rp::ArgumentError, "of cpu:1 cannot be recorded on a stream of");
}

TEST_CASE("a stream waits for another GPU's event", "[stream]") {
  require_devices(2);  // it still has to compile
  const rp::Stream<rp::gpu<0>> first;
  const rp::Stream<rp::gpu<1>> second;
  const Gate gate(first);
  second.wait_event(first.record_event());
  second.wait_stream(first);
  CHECK(is_held(second));
}

REPRISE_TEST_BOTH("callbacks run in order elsewhere, and what they hold is dropped", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> stream;
  std::vector<int> order;
  std::thread::id ran_on = std::this_thread::get_id();
  const auto held = std::make_shared<int>();
  for (int i = 0; i < 3; ++i) {
    stream.enqueue([&order, number = std::make_unique<int>(i)] { order.push_back(*number); });
  }
  stream.enqueue([&ran_on, held] { ran_on = std::this_thread::get_id(); });
  stream.synchronize();
  CHECK(order == std::vector{0, 1, 2});
  CHECK(ran_on != std::this_thread::get_id());
  CHECK(held.use_count() == 1);
}

REPRISE_TEST_BOTH("a callback's exception comes out of synchronize once", "[stream]") {
  require_device<TestType>();
  const rp::Stream<TestType> stream;
  bool went_on = false;
  stream.enqueue([] { throw std::logic_error("the first"); });
  stream.enqueue([] { throw std::logic_error("the second"); });
  stream.enqueue([&] { went_on = true; });
  CHECK_ERROR(stream.synchronize(), std::logic_error, "the first");
  CHECK(went_on);
  CHECK_NOTHROW(stream.synchronize());
}

REPRISE_TEST_BOTH("dropping a busy stream neither waits nor loses its work", "[stream]") {
  require_device<TestType>();
  std::optional<rp::Stream<TestType>> stream(std::in_place);
  std::atomic<bool> ran = false;
  Gate gate(*stream);
  stream->enqueue([&] { ran = true; });
  const auto end = stream->record_event();
  stream.reset();
  CHECK(!ran);
  gate.open();
  end.synchronize();
  CHECK(ran);
}

REPRISE_TEST_BOTH("a borrowed handle is one stream, and stays its owner's", "[stream]") {
  require_device<TestType>();
  using Stream = rp::Stream<TestType>;
  using Backend = rp::detail::BackendOf<TestType>;
  const Stream ours;
  CHECK(Stream::borrow(ours.native_handle()) == ours);

  const auto handle = Backend::create_stream(0, -1);
  {
    const Stream borrowed = Stream::borrow(handle);
    CHECK(borrowed.native_handle() == handle);
    CHECK(borrowed.priority() == rp::Priority::high);
    CHECK(borrowed == Stream::borrow(handle));
    CHECK(borrowed != ours);
  }
  CHECK(Backend::query(handle));
  Backend::destroy(handle);
}

TEST_CASE("a null handle is no cpu stream", "[stream]") {
  CHECK_ERROR(CpuStream::borrow(nullptr), rp::ArgumentError, "null");
}

REPRISE_TEST_BOTH("an event never recorded is reached, and holds up nothing", "[event]") {
  require_device<TestType>();
  const rp::Event<TestType> event;
  const rp::Stream<TestType> stream;
  CHECK(event.native_handle() != nullptr);
  CHECK(event != rp::Event<TestType>());
  CHECK(event.query());
  event.synchronize();
  stream.wait_event(event);
  const auto after = stream.record_event();
  after.synchronize();
  CHECK(after.query());
}

TEST_CASE("a stream is idle as soon as the event that ends it is reached", "[event]") {
  const CpuStream stream;
  const CpuStream follower;
  rp::Event<rp::cpu> event;
  int busy = 0;
  for (int i = 0; i < 1000; ++i) {
    event.record(stream);
    event.synchronize();
    if (!stream.query()) ++busy;
    follower.wait_stream(stream);
    follower.synchronize();
    if (!stream.query()) ++busy;
  }
  CHECK(busy == 0);
}

REPRISE_TEST_BOTH("elapsed_time tells not recorded from not finished", "[event]") {
  require_device<TestType>();
  const rp::Stream<TestType> stream;
  const rp::TimedEvent<TestType> start;
  const rp::Event<TestType, rp::EventFlags::timing | rp::EventFlags::blocking> end;
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "start event was not recorded");
  start.record(stream);
  start.synchronize();
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "end event was not recorded");
  Gate gate(stream);
  end.record(stream);
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "end event has not finished");
  CHECK_ERROR(end.elapsed_time(start), rp::ArgumentError, "start event has not finished");
  gate.open();
  end.synchronize();
  static_assert(std::is_same_v<decltype(start.elapsed_time(end)), rp::Milliseconds>);
  CHECK(start.elapsed_time(end).count() > 0);
  CHECK(end.elapsed_time(end).count() == 0);
}

TEST_CASE("elapsed_time refuses events of two devices", "[event]") {
  const rp::TimedEvent<rp::cpu> start(CpuDevice(1));
  const rp::TimedEvent<rp::cpu> end(CpuDevice(2));
  start.record();
  end.record();
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "two devices");
}

TEST_CASE("an interprocess event cannot be opened in its own process", "[event]") {
  require_device();
  using Shared = rp::Event<rp::gpu<>, rp::EventFlags::interprocess>;
  const Shared event;
  const rp::IpcEventHandle handle = event.ipc_handle();
  CHECK_ERROR(Shared::from_ipc_handle(handle), rp::ArgumentError, "the process that made it");
  event.record();
  event.synchronize();
  CHECK(event.query());
}

#if REPRISE_WITH_CUDA
TEST_CASE("streams, events and the current device are the CUDA runtime's", "[stream]") {
  require_device();
  for (const auto& stream : {rp::default_stream(), rp::Stream()}) {
    unsigned flags = 0;
    REQUIRE(cudaStreamGetFlags(stream.native_handle(), &flags) == cudaSuccess);
    CHECK(flags == cudaStreamNonBlocking);
  }
  CHECK(cudaEventSynchronize(rp::Stream().record_event().native_handle()) == cudaSuccess);

  const int last = rp::device_count() - 1;
  CHECK(on_new_thread([&] { return cudaSetDevice(last), rp::current_device().index(); }) == last);
  const rp::DeviceGuard guard(last);
  int seen = -1;
  REQUIRE(cudaGetDevice(&seen) == cudaSuccess);
  CHECK(seen == last);
}
#endif
