// What must go on working when something beside it is destroyed, or has failed.

#include <reprise/compile.hpp>
#include <reprise/event.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>
#include <reprise/random.hpp>

#if REPRISE_WITH_CUDA
#include <cublas_v2.h>
#endif

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "support/executables.hpp"

using namespace rp::test;

namespace {

/// `(x + 1) * weight`, for a weight of rank 0 and up to 4 elements.
template <class Tag>
rp::Executable<Tag> lifetime_compile(const Floats<Tag>& weight) {
  rp::CompileOptions<Tag> options;
  options.weights.emplace_back("weight", weight);
  const std::vector<rp::Extent> shape(1, rp::Dim("n", 1, 1, 4));
  return rp::compile<Tag>([&](const Floats<Tag>& x) { return (x + 1) * weight; }, options,
                          rp::InputInfo<float>("x", shape));
}

template <class Tag>
Floats<Tag> lifetime_weight() {
  return rp::full<float, Tag>(rp::Shape(), 3);
}

template <class Tag>
bool lifetime_is_right(const rp::Executable<Tag>& executable, std::size_t n) {
  return values(executable(rp::ones<float, Tag>(rp::Shape(n)))) == Values(n, 6);
}

/// Destroys `sibling` with a call queued. Then `survivor` must work at a shape and on a stream for
/// which it has no graph yet, after other tensors have taken whatever memory was freed.
template <class Tag>
void lifetime_check_outlives(const rp::Executable<Tag>& survivor,
                             std::optional<rp::Executable<Tag>>& sibling) {
  CHECK(lifetime_is_right(survivor, 1));
  const Floats<Tag> last = (*sibling)(rp::ones<float, Tag>(rp::Shape(2)));
  sibling.reset();
  CHECK(lifetime_is_right(survivor, 1));
  CHECK(values(last) == Values(2, 6));

  rp::empty_cache<Tag>();
  std::vector<Floats<Tag>> sentinels(20);
  for (auto& sentinel : sentinels) sentinel = rp::full<float, Tag>(rp::Shape(4), -1);
  CHECK(lifetime_is_right(survivor, 3));
  CHECK(lifetime_is_right(survivor.on(rp::Stream<Tag>()), 4));
  for (const auto& sentinel : sentinels) CHECK(values(sentinel) == Values(4, -1));
}

/// Destroys the object on a new thread, which has never called CUDA and so has no context.
template <class Tag, class Object>
void lifetime_drop_elsewhere(std::optional<Object>& object) {
  const auto drop = [&] {
    bool clean = true;
#if REPRISE_WITH_CUDA
    if (rp::GpuTag<Tag>) clean = rp::detail::cuda::current_context() == nullptr;
#endif
    object.reset();
#if REPRISE_WITH_CUDA
    if (rp::GpuTag<Tag>) clean = clean && cudaGetLastError() == cudaSuccess;
#endif
    return clean;
  };
  const bool had_no_context_and_left_no_error = std::async(std::launch::async, drop).get();
  CHECK(had_no_context_and_left_no_error);
}

}  // namespace

REPRISE_TEST_BOTH("an executable outlives another with the same weight", "[lifetime]") {
  require_device<TestType>();
  std::optional<Floats<TestType>> weight = lifetime_weight<TestType>();
  std::optional<rp::Executable<TestType>> first = lifetime_compile(*weight);
  std::optional<rp::Executable<TestType>> second = lifetime_compile(*weight);
  weight.reset();
  if (GENERATE(false, true)) std::swap(first, second);
  lifetime_check_outlives(*first, second);
}

REPRISE_TEST_BOTH("an executable outlives another from the same file", "[lifetime]") {
  require_saving<TestType>();
  const TemporaryFile file;
  lifetime_compile(lifetime_weight<TestType>()).save(file.path());
  std::optional<rp::Executable<TestType>> first = rp::Executable<TestType>::load(file.path());
  std::optional<rp::Executable<TestType>> second = rp::Executable<TestType>::load(file.path());
  if (GENERATE(false, true)) std::swap(first, second);
  lifetime_check_outlives(*first, second);
  CHECK_NOTHROW(first->verify());
}

REPRISE_TEST_BOTH("an executable outlives another with the same kernels", "[lifetime]") {
  require_device<TestType>();
  // Each of the two is taken as compiled, and as loaded from a file of its own.
  const bool survivor_is_loaded = GENERATE(false, true);
  const bool sibling_is_loaded = GENERATE(false, true);
  const auto make = [](bool loaded) {
    const auto compiled = lifetime_compile(lifetime_weight<TestType>());
    return loaded ? reloaded(compiled) : compiled;
  };
  std::optional<rp::Executable<TestType>> sibling = make(sibling_is_loaded);
  lifetime_check_outlives(make(survivor_is_loaded), sibling);
  CHECK(values(lifetime_weight<TestType>() + 1) == Values(1, 4));
}

REPRISE_TEST_BOTH("calls go on while another thread loads and destroys their file", "[lifetime]") {
  require_saving<TestType>();
  const TemporaryFile file;
  lifetime_compile(lifetime_weight<TestType>()).save(file.path());
  const auto survivor = rp::Executable<TestType>::load(file.path());
  std::atomic<bool> done = false;
  auto caller = std::async(std::launch::async, [&] {
    const rp::StreamGuard<TestType> guard{rp::Stream<TestType>()};
    bool right = true;
    for (std::size_t i = 0; i < 100'000 && right && (i < 8 || !done); ++i)
      right = lifetime_is_right(survivor, 1 + i % 4);
    return right;
  });
  for (int i = 0; i < 10; ++i)
    CHECK(lifetime_is_right(rp::Executable<TestType>::load(file.path()), 2));
  done = true;
  CHECK(caller.get());
}

REPRISE_TEST_BOTH("a capture that fails leaves the generator as it was", "[lifetime]") {
  require_device<TestType>();
  const auto draw = [] { return rp::uniform<float, TestType>(rp::Shape(4)); };
  const auto compiled = rp::compile<TestType>(draw);
  rp::manual_seed<TestType>(7);
  std::vector<Values> expected(3);
  for (Values& each : expected) each = values(draw());

  rp::manual_seed<TestType>(7);
  CHECK(values(draw()) == expected[0]);
  SECTION("because the function reads a value") {
    const auto reads = [&] { static_cast<void>(draw().to_vector()); };
    CHECK_ERROR(rp::compile<TestType>(reads), rp::CaptureError, "read a value");
  }
  SECTION("because the function throws") {
    // The first run is eager, the next two are captures, and the fourth belongs to the proof.
    int runs_left = GENERATE(1, 2, 3, 4);
    const auto throws = [&] {
      Floats<TestType> drawn = draw();
      if (--runs_left == 0) throw rp::Error("stopped");
      return drawn;
    };
    CHECK_ERROR(rp::compile<TestType>(throws), rp::Error, "stopped");
  }
  CHECK(values(draw()) == expected[1]);
  CHECK(values(compiled()) == expected[2]);
}

REPRISE_TEST_BOTH("a tensor is freed by a thread with no context", "[lifetime]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  rp::synchronize<TestType>();
  const std::size_t before = rp::memory_allocated<TestType>();
  std::optional<Floats<TestType>> tensor = rp::ones<float, TestType>(rp::Shape(2));
  std::optional<Floats<TestType>> doubled;
  {
    // Storage that two streams have used cannot be reused at once, so freeing it needs CUDA.
    const bool on_two_streams = GENERATE(false, true);
    const rp::StreamGuard<TestType> guard(on_two_streams ? other : rp::current_stream<TestType>());
    doubled = *tensor + *tensor;
  }
  lifetime_drop_elsewhere<TestType>(tensor);
  const auto sentinel = rp::full<float, TestType>(rp::Shape(2), -1);
  CHECK(values(*doubled) == Values(2, 2));
  CHECK(values(sentinel) == Values(2, -1));
  doubled.reset();
  rp::synchronize<TestType>();
  CHECK(rp::memory_allocated<TestType>() <= before + 512);  // the sentinel's block
}

REPRISE_TEST_BOTH("a borrow that a thread with no context drops lets its owner go", "[lifetime]") {
  require_device<TestType>();
  auto owner = std::make_shared<Floats<TestType>>(rp::ones<float, TestType>(rp::Shape(2)));
  const std::weak_ptr<Floats<TestType>> watched = owner;
  std::optional<Floats<TestType>> borrowed =
      Floats<TestType>::borrow(owner->data(), owner->shape(), owner);
  owner.reset();
  const Floats<TestType> doubled = *borrowed + *borrowed;
  lifetime_drop_elsewhere<TestType>(borrowed);
  rp::synchronize<TestType>();
  CHECK(watched.expired());
  CHECK(values(doubled) == Values(2, 2));
}

REPRISE_TEST_BOTH("queued work survives when a thread with no context drops its stream or event",
                  "[lifetime]") {
  require_device<TestType>();
  std::optional<rp::Stream<TestType>> stream(std::in_place);
  std::optional<rp::Event<TestType>> event(std::in_place);
  const rp::Stream<TestType> waiting;
  const auto ran = std::make_shared<std::atomic<bool>>(false);
  Gate gate(*stream);
  stream->enqueue([ran] { *ran = true; });
  event->record(*stream);
  waiting.wait_event(*event);
  lifetime_drop_elsewhere<TestType>(event);
  lifetime_drop_elsewhere<TestType>(stream);
  gate.open();
  waiting.synchronize();
  CHECK(ran->load());
}

REPRISE_TEST_BOTH("an executable is freed by a thread with no context", "[lifetime]") {
  require_device<TestType>();
  const auto x = rp::ones<float, TestType>(rp::Shape(2));
  std::optional<rp::Executable<TestType>> executable =
      lifetime_compile(lifetime_weight<TestType>());
  if (GENERATE(false, true)) executable = reloaded(*executable);
  rp::synchronize<TestType>();
  const Floats<TestType> result = (*executable)(x);
  const std::size_t held = rp::memory_allocated<TestType>();
  lifetime_drop_elsewhere<TestType>(executable);
  CHECK(values(result) == Values(2, 6));
  rp::synchronize<TestType>();
  CHECK(rp::memory_allocated<TestType>() < held);
  CHECK(lifetime_is_right(lifetime_compile(lifetime_weight<TestType>()), 2));
}

#if REPRISE_WITH_CUDA

TEST_CASE("cublasDestroy on another thread during a capture does no lasting harm", "[lifetime]") {
  require_device();
  cublasHandle_t handle = nullptr;
  REQUIRE(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS);
  const auto destroy = [handle] {
    static_cast<void>(cudaSetDevice(0));
    static_cast<void>(cublasDestroy(handle));
  };
  std::future<void> destroyed;
  const auto weight = lifetime_weight<rp::gpu<>>();
  const auto function = [&](const rp::Tensor<float>& x) {
    const auto sum = x + 1;
    cudaStreamCaptureStatus status{};
    REQUIRE(cudaStreamIsCapturing(rp::current_stream().native_handle(), &status) == cudaSuccess);
    if (!destroyed.valid() && status == cudaStreamCaptureStatusActive) {
      destroyed = std::async(std::launch::async, destroy);
      destroyed.wait_for(std::chrono::seconds(10));  // bounded, in case it waits for the capture
    }
    return sum * weight;
  };
  const rp::InputInfo<float> input("x", rp::Shape(2));

  // cublasDestroy may synchronise the device, and CUDA then breaks every capture on it.
  std::optional<rp::Executable<>> executable;
  try {
    executable = rp::compile(function, input);
  } catch (const rp::CaptureError& error) {
    CHECK_THAT(error.what(), ContainsSubstring("the capture was broken"));
    executable = rp::compile(function, input);
  }
  REQUIRE(destroyed.valid());
  destroyed.get();
  CHECK(lifetime_is_right(*executable, 2));
}

TEST_CASE("an elapsed_time that fails leaves no error for other CUDA code", "[lifetime]") {
  require_device();
  const rp::Stream stream;
  const rp::TimedEvent<> start;
  const rp::TimedEvent<> end;
  static_cast<void>(cudaGetLastError());  // an earlier case may have left one
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "was not recorded");
  CHECK(cudaGetLastError() == cudaSuccess);

  start.record(stream);
  Gate gate(stream);
  end.record(stream);
  CHECK_ERROR(start.elapsed_time(end), rp::ArgumentError, "has not finished");
  CHECK(cudaGetLastError() == cudaSuccess);
  gate.open();
  end.synchronize();
  CHECK(start.elapsed_time(end).count() >= 0);
}

#endif
