#include <reprise/copy.hpp>
#include <reprise/detail/runtime/graphs.hpp>
#include <reprise/memory.hpp>
#include <reprise/tensor.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "support/devices.hpp"

namespace {

using rp::detail::text;
using rp::test::Gate;
using rp::test::mebibyte;
using rp::test::require_device;

template <class Tag>
using Ints = rp::Tensor<int, Tag>;

template <class Tag>
auto bytes(std::size_t count) {
  return rp::empty<std::uint8_t, Tag>({count});
}

template <class Tag>
Ints<Tag> filled_on(const rp::Stream<Tag>& stream, int value) {
  const rp::StreamGuard guard(stream);
  return rp::full<int, Tag>({1000}, value);
}

template <class Tag>
bool holds_only(const Ints<Tag>& tensor, int value) {
  return std::ranges::count(tensor.to_vector(), value) == tensor.size();
}

/// Unlike `data`, this orders no stream.
template <class T, class Tag>
const void* address(const rp::Tensor<T, Tag>& tensor) {
  return rp::detail::Inside::of(tensor).data;
}

/// Starts a case with nothing cached, and nothing that earlier cases left still to be freed.
template <class Tag>
void start_clean() {
  require_device<Tag>();
  rp::synchronize<Tag>();
  rp::empty_cache<Tag>();
}

/// Lets only `room` more bytes be reserved while it lives.
template <class Tag>
class Limit {
 public:
  explicit Limit(std::size_t room) { rp::set_memory_limit<Tag>(rp::memory_reserved<Tag>() + room); }
  Limit(const Limit&) = delete;
  Limit& operator=(const Limit&) = delete;
  ~Limit() { rp::set_memory_limit<Tag>(std::nullopt); }
};

/// A stream that reprise does not own.
template <class Tag>
class Foreign {
  using Backend = rp::detail::BackendOf<Tag>;

 public:
  Foreign() = default;
  Foreign(const Foreign&) = delete;
  Foreign& operator=(const Foreign&) = delete;
  ~Foreign() { Backend::destroy(handle); }

  [[nodiscard]] rp::Stream<Tag> borrow() const { return rp::Stream<Tag>::borrow(handle); }

  typename Backend::Stream handle = Backend::create_stream(0, 0);
};

/// Captures `work` on `stream` as other code would, with no `compile`. The result is the graph.
template <class Tag, class Work>
auto captured(const rp::Stream<Tag>& stream, Work work) {
  using Backend = rp::detail::BackendOf<Tag>;
  const rp::StreamGuard guard(stream);
  Backend::Graphs::begin_capture(stream.native_handle());
  CHECK_NOTHROW(work());
  return Backend::Graphs::end_capture(stream.native_handle());
}

}  // namespace

REPRISE_TEST_BOTH("allocating raises memory_allocated, and freeing restores it", "[memory]") {
  start_clean<TestType>();
  const std::size_t before = rp::memory_allocated<TestType>();
  const auto [asked, taken] = GENERATE(table<std::size_t, std::size_t>(
      {{0, 0}, {1, 512}, {512, 512}, {513, 1024}, {3 * mebibyte + 1, 3 * mebibyte + 512}}));
  auto tensor = bytes<TestType>(asked);
  CHECK(rp::memory_allocated<TestType>() == before + taken);
  CHECK(rp::memory_reserved<TestType>() >= before + taken);
  CHECK(rp::detail::address_of(tensor.data()) % 256 == 0);
  auto part = tensor.slice(0, 0);
  tensor = {};
  CHECK(rp::memory_allocated<TestType>() == before + taken);
  part = {};
  CHECK(rp::memory_allocated<TestType>() == before);
}

REPRISE_TEST_BOTH("peaks fall only on a reset, and then to the present value", "[memory]") {
  start_clean<TestType>();
  const auto kept = bytes<TestType>(1024);
  const std::size_t allocated = rp::memory_allocated<TestType>();
  const std::size_t reserved = rp::memory_reserved<TestType>();
  rp::reset_max_memory_allocated<TestType>();
  rp::reset_max_memory_reserved<TestType>();
  static_cast<void>(bytes<TestType>(256 * mebibyte));
  CHECK(rp::memory_reserved<TestType>() == reserved + 256 * mebibyte);
  rp::empty_cache<TestType>();
  CHECK(rp::memory_reserved<TestType>() == reserved);
  CHECK(rp::max_memory_allocated<TestType>() == allocated + 256 * mebibyte);

  rp::reset_max_memory_allocated<TestType>();
  CHECK(rp::max_memory_allocated<TestType>() == allocated);
  CHECK(rp::max_memory_reserved<TestType>() == reserved + 256 * mebibyte);
  rp::reset_max_memory_reserved<TestType>();
  CHECK(rp::max_memory_reserved<TestType>() == reserved);
}

TEST_CASE("each device has figures and a limit of its own", "[memory]") {
  start_clean<rp::cpu>();
  const std::size_t here = rp::memory_allocated<rp::cpu>();
  const std::size_t there = rp::memory_allocated<rp::cpu>(1);
  const Limit<rp::cpu> limit(0);
  const auto tensor = rp::empty<std::uint8_t, rp::cpu>({256 * mebibyte}, 1);
  CHECK(rp::memory_allocated<rp::cpu>() == here);
  CHECK(rp::memory_allocated<rp::cpu>(1) == there + 256 * mebibyte);
}

REPRISE_TEST_BOTH("a freed block is reused on its own stream at once, and on no other",
                  "[memory]") {
  start_clean<TestType>();
  const rp::Stream<TestType> own;
  const rp::Stream<TestType> other;
  const auto keeps_a_segment = filled_on(other, 0);
  auto tensor = filled_on(own, 1);
  const void* freed = address(tensor);
  const Gate gate(own);
  tensor = {};
  CHECK(address(filled_on(other, 2)) != freed);
  CHECK(address(filled_on(own, 3)) == freed);
  CHECK(!own.query());
}

REPRISE_TEST_BOTH("a slow reader on another stream sees the old data after a free", "[memory]") {
  start_clean<TestType>();
  const rp::Stream<TestType> a;
  const rp::Stream<TestType> b;
  auto tensor = filled_on(a, 1);
  const void* freed = address(tensor);
  const auto seen = filled_on(b, 0);
  Gate gate(b);
  rp::copy(seen, tensor, b);
  tensor = {};
  const auto next = filled_on(a, 2);
  CHECK(address(next) != freed);
  a.synchronize();
  gate.open();
  CHECK(holds_only(seen, 1));
  b.synchronize();
  CHECK(address(filled_on(a, 3)) == freed);
}

REPRISE_TEST_BOTH("a new stream gets no memory from a destroyed one that is still busy",
                  "[memory]") {
  start_clean<TestType>();
  const bool borrowed = GENERATE(false, true);
  std::optional<Foreign<TestType>> foreign;
  const auto make = [&] { return borrowed ? foreign.emplace().borrow() : rp::Stream<TestType>(); };
  std::optional old(make());
  auto tensor = filled_on(*old, 1);
  const void* freed = address(tensor);
  const auto seen = filled_on(*old, 0);
  Gate gate(*old);
  rp::copy(seen, tensor, old);
  tensor = {};
  old.reset();

  const auto next = make();  // a foreign handle is destroyed first, so it may come back
  CHECK(address(filled_on(next, 2)) != freed);
  gate.open();
  CHECK(holds_only(seen, 1));
}

REPRISE_TEST_BOTH("short-lived streams pass their memory on", "[memory]") {
  start_clean<TestType>();
  const auto use_a_stream = [] {
    const rp::Stream<TestType> stream;
    filled_on(stream, 1);
    stream.synchronize();
    return rp::memory_reserved<TestType>();
  };
  const std::size_t first = use_a_stream();
  for (int i = 0; i < 20; ++i) CHECK(use_a_stream() == first);
}

REPRISE_TEST_BOTH("emptying the cache waits for queued work, and spares live tensors", "[memory]") {
  start_clean<TestType>();
  const auto seen = rp::zeros<int, TestType>({1000});
  const std::size_t reserved = rp::memory_reserved<TestType>();
  const rp::Stream<TestType> stream;
  Gate gate(stream);
  rp::copy(seen, filled_on(stream, 7), stream);
  auto emptying = std::async(std::launch::async, [] { rp::empty_cache<TestType>(); });
  gate.open();
  emptying.get();
  CHECK(rp::memory_reserved<TestType>() <= reserved);
  CHECK(holds_only(seen, 7));
}

REPRISE_TEST_BOTH("an allocation that does not fit releases the cache and tries again",
                  "[memory]") {
  start_clean<TestType>();
  const std::size_t before = rp::memory_reserved<TestType>();
  const Limit<TestType> limit(400 * mebibyte);
  const rp::Stream<TestType> elsewhere;
  {
    const rp::StreamGuard guard(elsewhere);
    static_cast<void>(bytes<TestType>(256 * mebibyte));
  }
  const auto tensor = bytes<TestType>(300 * mebibyte);
  CHECK(rp::memory_reserved<TestType>() == before + 300 * mebibyte);
  CHECK_ERROR(bytes<TestType>(300 * mebibyte), rp::OutOfMemory,
              text("a limit of ", before + 400 * mebibyte));
}

REPRISE_TEST_BOTH("running out of memory gives the sizes, and later work succeeds", "[memory]") {
  start_clean<TestType>();
#if REPRISE_WITH_CUDA
  if (rp::GpuTag<TestType>) static_cast<void>(cudaGetLastError());
#endif
  const auto kept = rp::full<int, TestType>({1000}, 5);
  const std::size_t too_much = std::size_t{1} << 50;
  const std::string sizes = text("cannot allocate ", too_much, " bytes on ", kept.device(), ": ",
                                 rp::memory_allocated<TestType>(), " are allocated and ",
                                 rp::memory_reserved<TestType>(), " reserved");
  CHECK_ERROR(bytes<TestType>(too_much), rp::OutOfMemory, sizes);
#if REPRISE_WITH_CUDA
  if (rp::GpuTag<TestType>) CHECK(cudaGetLastError() == cudaSuccess);
#endif
  CHECK(holds_only(kept, 5));
  CHECK(holds_only(rp::full<int, TestType>({mebibyte}, 6), 6));
}

REPRISE_TEST_BOTH("borrowed memory is not counted, and its owner outlives its work", "[memory]") {
  start_clean<TestType>();
  const rp::Stream<TestType> stream;
  auto owner = std::make_shared<Ints<TestType>>(filled_on(stream, 4));
  const std::weak_ptr watched = owner;
  const auto seen = filled_on(stream, 0);
  const std::size_t before = rp::memory_allocated<TestType>();
  auto borrowed = Ints<TestType>::borrow(owner->data(), {1000}, owner);
  owner.reset();
  CHECK(rp::memory_allocated<TestType>() == before);

  Gate gate(stream);
  rp::copy(seen, borrowed, stream);
  borrowed = {};
  CHECK(!watched.expired());
  gate.open();
  rp::synchronize<TestType>();
  CHECK(watched.expired());
  CHECK(holds_only(seen, 4));
}

REPRISE_TEST_BOTH("threads trade tensors while streams come and go", "[memory]") {
  start_clean<TestType>();
  const std::size_t before = rp::memory_allocated<TestType>();
  std::mutex mutex;
  std::pair<Ints<TestType>, int> passed{rp::zeros<int, TestType>({1}), 0};
  const auto trade = [&](int thread) {
    int wrong = 0;
    for (int round = 0; round < 60; ++round) {
      // A foreign handle dies right after its last `Stream`, while other threads poll it.
      const Foreign<TestType> foreign;
      const rp::StreamGuard guard(round % 2 == 0 ? foreign.borrow() : rp::Stream<TestType>());
      const int value = thread * 1000 + round;
      std::pair mine{rp::full<int, TestType>({1 + value % 3000}, value), value};
      {
        const std::scoped_lock lock(mutex);
        std::swap(mine, passed);
      }
      wrong += holds_only(mine.first, mine.second) ? 0 : 1;
      if (round % 20 == thread) rp::empty_cache<TestType>();
    }
    return wrong;
  };
  std::vector<std::future<int>> threads(4);
  for (int i = 0; auto& thread : threads) thread = std::async(std::launch::async, trade, i++);
  for (auto& thread : threads) CHECK(thread.get() == 0);
  passed = {};
  CHECK(rp::memory_allocated<TestType>() == before);
}

REPRISE_TEST_BOTH("a caller's own capture gets idle memory, and keeps it", "[memory]") {
  start_clean<TestType>();
  const rp::Stream<TestType> stream;
  const std::size_t before = rp::memory_allocated<TestType>();
  const void* may_be_in_use = address(filled_on(stream, 1));
  const void* in_graph = nullptr;
  const auto graph = captured(stream, [&] { in_graph = address(filled_on(stream, 2)); });
  CHECK(in_graph != may_be_in_use);
  CHECK(rp::memory_allocated<TestType>() == before + 4096);
  CHECK(address(filled_on(stream, 3)) != in_graph);
}

REPRISE_TEST_BOTH("a caller's own capture survives frees, borrows and running out", "[memory]") {
  start_clean<TestType>();
  const Foreign<TestType> foreign;
  const auto stream = foreign.borrow();
  const rp::Stream<TestType> other;
  auto from_before = filled_on(other, 1);
  rp::copy(from_before, filled_on(stream, 2), stream);
  const auto capture = captured(stream, [&] {
    from_before = {};
    CHECK(foreign.borrow() == stream);
    CHECK_ERROR(bytes<TestType>(std::size_t{1} << 50), rp::OutOfMemory, "cannot allocate");
    filled_on(stream, 3);
  });
  CHECK(capture.graph.nodes.size() == 1);
}

REPRISE_TEST_BOTH("borrowing a stream mid-capture is refused, and the capture goes on",
                  "[memory]") {
  require_device<TestType>();
  using Backend = rp::detail::BackendOf<TestType>;
  const Foreign<TestType> foreign;
  Backend::Graphs::begin_capture(foreign.handle);
  CHECK_ERROR(foreign.borrow(), rp::CaptureError, "borrow it before");
  CHECK_NOTHROW(Backend::Graphs::end_capture(foreign.handle));
}

REPRISE_TEST_BOTH("a device reports its free and total memory", "[memory]") {
  require_device<TestType>();
  const auto held = bytes<TestType>(64 * mebibyte);
  const auto [free, total] = rp::mem_get_info<TestType>();
  CHECK(total == rp::get_device_properties<TestType>().total_memory);
  CHECK(free > 0);
  CHECK(free < total);
  // The host takes pages only once they are written.
  if (rp::GpuTag<TestType>) CHECK(free <= total - rp::memory_reserved<TestType>());
  CHECK_ERROR(rp::mem_get_info<TestType>(99), rp::ArgumentError, "device count");
}
