#include <reprise/detail/device/allocator.hpp>
#include <reprise/detail/device/backend_of.hpp>
#include <reprise/memory.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <future>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "support/devices.hpp"

namespace {

using namespace rp::detail;
using rp::test::mebibyte;

/// Ranges of which no two overlap.
class Ranges {
 public:
  [[nodiscard]] bool overlaps(Range range) const {
    const auto after = bytes_at_.lower_bound(range.end());
    return after != bytes_at_.begin() && before(after).overlaps(range);
  }

  [[nodiscard]] bool one_holds(Range range) const {
    const auto after = bytes_at_.upper_bound(range.base);
    return after != bytes_at_.begin() && before(after).end() >= range.end();
  }

  void add(Range range) { total_ += bytes_at_[range.base] = range.bytes; }

  Range remove(Address base) {
    const Range removed{base, bytes_at_.at(base)};
    bytes_at_.erase(base);
    total_ -= removed.bytes;
    return removed;
  }

  [[nodiscard]] std::size_t total() const { return total_; }

 private:
  using Map = std::map<Address, std::size_t>;

  static Range before(Map::const_iterator entry) {
    return {std::prev(entry)->first, std::prev(entry)->second};
  }

  Map bytes_at_;
  std::size_t total_ = 0;
};

/// Hands out addresses with no memory behind them. They touch, to tempt a merge across segments.
struct Fake : CpuBackend {
  struct Upstream {
    std::size_t capacity = ~std::size_t{0};
    Ranges segments{};
    std::size_t peak = 0;
    Address next = mebibyte;
    Event failing = nullptr;
    Event last_made = nullptr;
  };
  static Upstream upstream;

  static void* allocate(int /*device*/, std::size_t bytes) {
    if (bytes > upstream.capacity - upstream.segments.total()) return nullptr;
    upstream.segments.add({upstream.next, bytes});
    upstream.peak = std::max(upstream.peak, upstream.segments.total());
    return pointer_to(std::exchange(upstream.next, upstream.next + bytes));
  }

  static void deallocate(int /*device*/, void* pointer) noexcept {
    upstream.segments.remove(address_of(pointer));
  }

  static Event create_event(int device, rp::EventFlags flags) {
    return upstream.last_made = CpuBackend::create_event(device, flags);
  }

  using CpuBackend::query;
  static bool query(Event event) {
    if (event == upstream.failing) throw rp::CudaError("the device has failed", 1);
    return CpuBackend::query(event);
  }
};
Fake::Upstream Fake::upstream;

/// Blocks as CUDA does when a stream's queue is full.
struct FullQueue : CpuBackend {
  static void record(Event event, Stream stream) {
    synchronize(stream);
    CpuBackend::record(event, stream);
  }
};

/// What `compile` installs, but for a function that queues nothing.
struct Capturing final : Scope<CpuBackend> {
  using Stream = StreamState<CpuBackend>;

  Capturing() : Scope(true) {}
  StorageRef<CpuBackend> allocate(std::size_t, Stream&) override { return {}; }
  void use(Storage<CpuBackend>&, const Touch&, Stream&) override {}
  void upload(void*, std::span<const std::byte>, reprise::DType /*dtype*/, Stream&) override {}
  Draw draw(std::uint64_t) override { return {}; }
};

/// The standard fixes the engine's numbers, but not those of its distributions.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }

  std::size_t log_uniform(std::size_t low, std::size_t high) {
    const double fraction = static_cast<double>(engine_() >> 11) * 0x1p-53;
    const double span = static_cast<double>(high) / static_cast<double>(low);
    return static_cast<std::size_t>(static_cast<double>(low) * std::pow(span, fraction));
  }

 private:
  std::mt19937_64 engine_;
};

Range block_of(const StorageRef<Fake>& storage) {
  return {storage->range().base, round_up(storage->range().bytes, 512)};
}

template <class B>
double reserved_over_allocated(std::uint64_t seed) {
  Dice dice(seed);
  Allocator<B> allocator(0);
  const auto stream = StreamRegistry<B>::create(0, 0);
  std::vector<StorageRef<B>> live(1000);
  for (std::size_t step = 0; step < live.size() + 100'000; ++step) {
    auto& slot = live[step < live.size() ? step : dice.below(live.size())];
    slot = {};
    slot = allocator.allocate(dice.log_uniform(1024, 64 * mebibyte), *stream);
  }
  live.clear();
  allocator.release_cache();
  const MemoryStats stats = allocator.stats();
  CHECK(stats.reserved.now == 0);
  return static_cast<double>(stats.reserved.peak) / static_cast<double>(stats.allocated.peak);
}

}  // namespace

TEST_CASE("no two live blocks overlap, and the statistics add up", "[allocator]") {
  const auto seed = GENERATE(1U, 2U, 3U);
  CAPTURE(seed);
  Dice dice(seed);
  Fake::upstream = {.capacity = 96 * mebibyte};
  Allocator<Fake> allocator(0);
  std::vector<StreamState<Fake>::Ptr> streams(3);
  for (auto& stream : streams) stream = StreamRegistry<Fake>::create(0, 0);
  std::vector<StorageRef<Fake>> live(60);
  Ranges blocks;
  std::size_t peak = 0;
  int refusals = 0;

  for (int step = 0; step < 3000; ++step) {
    CAPTURE(step);
    auto& stream = streams[dice.below(streams.size())];
    auto& slot = live[dice.below(live.size())];
    const std::size_t roll = dice.below(100);
    if (roll == 0) {
      allocator.release_cache();
    } else if (roll < 3) {
      stream = StreamRegistry<Fake>::create(0, 0);
    } else if (slot && roll < 30) {
      slot->order(*stream, roll % 2 == 0 ? Access::read : Access::write);
    } else if (slot) {
      blocks.remove(slot->range().base);
      slot = {};
    } else {
      // Half the sizes repeat, as a program's do.
      const std::size_t bytes =
          roll % 2 == 0 ? 700U << dice.below(4) : dice.log_uniform(1, 48 * mebibyte);
      try {
        slot = roll < 10 ? allocator.allocate_idle(bytes, *stream)
                         : allocator.allocate(bytes, *stream);
        REQUIRE(slot->range().bytes == bytes);
        REQUIRE(slot->range().base % 512 == 0);
        REQUIRE(!blocks.overlaps(block_of(slot)));
        blocks.add(block_of(slot));
      } catch (const rp::OutOfMemory&) {
        REQUIRE(Fake::upstream.segments.total() + round_up(bytes, 512) > Fake::upstream.capacity);
        ++refusals;
      }
    }

    peak = std::max(peak, blocks.total());
    const MemoryStats stats = allocator.stats();
    REQUIRE(stats.allocated.now == blocks.total());
    REQUIRE(stats.allocated.peak == peak);
    REQUIRE(stats.reserved.now == Fake::upstream.segments.total());
    REQUIRE(stats.reserved.peak == Fake::upstream.peak);
    REQUIRE(std::ranges::all_of(live, [&](const auto& storage) {
      return !storage || Fake::upstream.segments.one_holds(block_of(storage));
    }));
  }
  CHECK(refusals > 0);
  live.clear();
  allocator.release_cache();
  CHECK(Fake::upstream.segments.total() == 0);
}

TEST_CASE("no block that a held stream reads is handed out again", "[allocator]") {
  Dice dice(4);
  Fake::upstream = {};
  Allocator<Fake> allocator(0);
  const auto own = StreamRegistry<Fake>::create(0, 0);
  const auto held = StreamRegistry<Fake>::create(0, 0);
  rp::test::Gate gate(rp::Stream<rp::cpu>::borrow(held->handle()));
  std::vector<StorageRef<Fake>> live(20);
  Ranges being_read;
  for (int step = 0; step < 500; ++step) {
    auto& slot = live[dice.below(live.size())];
    slot = {};
    slot = allocator.allocate(512U << dice.below(6), *own);
    REQUIRE(!being_read.overlaps(block_of(slot)));
    if (dice.below(4) != 0) continue;
    slot->order(*held, Access::read);
    being_read.add(block_of(slot));
  }
  live.clear();
  gate.open();
  allocator.release_cache();
  CHECK(Fake::upstream.segments.total() == 0);
}

TEST_CASE("dropping a borrowed stream waits for a thread that is using its handle", "[allocator]") {
  const auto handle = Fake::create_stream(0, 0);
  auto lease = StreamRegistry<Fake>::borrow(handle);
  const auto stream = lease->shared_from_this();
  std::future<void> dropped;
  {
    const auto pinned = stream->lock_handle();
    REQUIRE(pinned);
    dropped = std::async(std::launch::async, [&] { lease.reset(), Fake::destroy(handle); });
    while (!stream->retired()) std::this_thread::yield();
    CHECK(dropped.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
    CHECK(Fake::query(handle));
  }
  dropped.get();
  CHECK(!stream->lock_handle());
}

TEST_CASE("when the device is full, the cache is released for a second try", "[allocator]") {
  Fake::upstream = {.capacity = 400 * mebibyte};
  Allocator<Fake> allocator(0);
  const auto elsewhere = StreamRegistry<Fake>::create(0, 0);
  const auto stream = StreamRegistry<Fake>::create(0, 0);
  static_cast<void>(allocator.allocate(256 * mebibyte, *elsewhere));
  REQUIRE(Fake::upstream.segments.total() == 256 * mebibyte);
  const auto large = allocator.allocate(300 * mebibyte, *stream);
  CHECK(Fake::upstream.segments.total() == 300 * mebibyte);
  CHECK_THROWS_AS(allocator.allocate(300 * mebibyte, *stream), rp::OutOfMemory);
  CHECK(allocator.allocate(mebibyte, *stream)->range().bytes == mebibyte);
}

TEST_CASE("a failing query drops no owner, and loses none", "[allocator]") {
  Fake::upstream = {};
  Allocator<Fake> allocator(0);
  const auto stream = StreamRegistry<Fake>::create(0, 0);
  const auto owner = std::make_shared<int>();
  rp::test::Gate gate(rp::Stream<rp::cpu>::borrow(stream->handle()));
  for (int i = 0; i < 2; ++i) {
    allocator.wrap({}, MemoryKind::device, owner)->order(*stream, Access::read);
  }
  gate.open();
  Fake::synchronize(stream->handle());
  Fake::upstream.failing = Fake::upstream.last_made;
  CHECK_ERROR(allocator.collect(), rp::CudaError, "has failed");
  CHECK(owner.use_count() == 3);
  Fake::upstream.failing = nullptr;
  allocator.collect();
  CHECK(owner.use_count() == 1);
}

TEST_CASE("a callback can fail while the host is blocked on its stream", "[allocator]") {
  const auto first = StreamRegistry<FullQueue>::create(0, 0);
  const auto second = StreamRegistry<FullQueue>::create(0, 0);
  rp::Stream<rp::cpu>::borrow(first->handle()).enqueue([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // for the host to get there
    first->note_failure(std::make_exception_ptr(rp::Error("from the callback")));
  });
  first->precede(*second);
  CHECK_ERROR(first->rethrow_failure(), rp::Error, "from the callback");
}

TEST_CASE("inside compile, a borrow remembers no stream and no event is waited for",
          "[allocator]") {
  const rp::Event<rp::cpu> event;
  const auto owner = std::make_shared<float>();
  const rp::test::Gate gate(rp::current_stream<rp::cpu>());
  const Capturing scope;
  static_cast<void>(rp::Tensor<float, rp::cpu>::borrow(owner.get(), {}, owner));
  CHECK(owner.use_count() == 1);
  CHECK_ERROR(event.synchronize(), rp::CaptureError, "synchronised");
}

TEST_CASE("100,000 random sizes reserve at most 1.2 times what they use", "[allocator]") {
  Fake::upstream = {};
  const auto seed = GENERATE(1U, 66U, 82U);  // the last two are hard on best fit
  CAPTURE(seed);
  CHECK(reserved_over_allocated<Fake>(seed) <= 1.2);
}

TEST_CASE("100,000 random sizes reserve at most 1.2 times what they use on a GPU", "[allocator]") {
  rp::test::require_device();
  if (rp::get_device_properties().total_memory < 12'000 * mebibyte) REPRISE_SKIP("under 12 GB");
  rp::empty_cache();
  const double ratio = reserved_over_allocated<GpuBackend>(1);
  CHECK(ratio <= 1.2);
  Fake::upstream = {};
  CHECK(ratio == reserved_over_allocated<Fake>(1));  // wherever the driver puts the segments
}
