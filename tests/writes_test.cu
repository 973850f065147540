// Whatever a graph may write is state, and trial runs leave all memory as they found it.

#include <reprise/memory.hpp>

#include <atomic>
#include <future>
#include <map>

#include "support/functions.hpp"

using namespace rp::test;

namespace {

/// Slow enough for two calls to overlap unless they are ordered.
struct AddIds {
  std::int64_t* total;
  const std::int32_t* ids;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*only*/) const {
    volatile std::int64_t sum = *total;
    for (int i = 0; i < 1000; ++i) sum = sum + ids[i];
    *total = sum;
  }
};

/// Halves the float that a table points to.
struct Decay {
  const std::uint64_t* table;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    *reinterpret_cast<float*>(table[i]) /= 2;
  }
};
REPRISE_REGISTER_KERNEL("test.decay", Decay);

/// Runs `work()` over and over on another thread and stream, for as long as `during()` takes.
/// Returns how many times it did not throw `CaptureError`.
template <class Tag, class Work, class During>
int repeat_during(Work work, During during) {
  std::atomic<bool> done = false;
  std::promise<void> started;
  auto other = std::async(std::launch::async, [&] {
    const rp::Stream<Tag> stream;
    const rp::StreamGuard guard(stream);
    int count = 0;
    do {
      try {
        work();
        stream.synchronize();
        if (++count == 1) started.set_value();
      } catch (const rp::CaptureError&) {
        std::this_thread::yield();
      }
    } while (!done);
    return count;
  });
  started.get_future().wait();
  CHECK_NOTHROW(during());
  done = true;
  return other.get();
}

}  // namespace

REPRISE_TEST_BOTH("an undeclared tensor that a kernel may write is state", "[writes]") {
  require_device<TestType>();
  const auto total = rp::zeros<std::int64_t, TestType>({1});
  const auto add = rp::compile<TestType>(
      [&](const rp::Tensor<std::int32_t, TestType>& ids) {
        rp::for_each_index<TestType>(1, AddIds{total.data(), ids.data()});
      },
      rp::InputInfo<std::int32_t>{"ids", {1000}});
  CHECK(total.to_vector()[0] == 0);
  const auto ids = rp::full<std::int32_t, TestType>({1000}, 20);
  const std::vector<rp::Stream<TestType>> streams(4);
  for (std::size_t call = 0; call < 400; ++call) add.on(streams[call % 4])(ids);
  rp::synchronize<TestType>();
  CHECK(total.to_vector()[0] == 8'000'000);
}

REPRISE_TEST_BOTH("a step on raw memory, or through a table, happens only when it is called",
                  "[writes]") {
  require_saving<TestType>();
  const bool raw = GENERATE(false, true);
  const bool through_table = GENERATE(false, true);
  const auto parameter = raw ? foreign_floats<TestType>({10}) : floats<TestType>({10});
  float* const pointer = parameter.data();
  const auto table = table_of<TestType>({pointer});
  const auto minus_five = floats<TestType>({-5});
  const auto step = rp::compile<TestType>([&] {
    if (through_table) return rp::for_each_index<TestType>(1, Decay{table.data()});
    rp::for_each_index<TestType>(1, Accumulate{pointer, minus_five.data()});
  });
  CHECK(values(parameter) == Values{10});
  step.save(TemporaryFile().path(), {.undeclared_memory = true});
  step.verify();
  CHECK(values(parameter) == Values{10});
  step();
  rp::synchronize<TestType>();
  CHECK(values(parameter) == Values{5});
}

REPRISE_TEST_BOTH("a compile that fails leaves no write, whichever run it fails in", "[writes]") {
  require_device<TestType>();
  const auto target =
      GENERATE(false, true) ? foreign_floats<TestType>({1, 2}) : floats<TestType>({1, 2});
  float* const earlier = target.data();
  const bool borrowing = GENERATE(false, true);
  for (int failing_run = 0;; ++failing_run) {
    int run = 0;
    const auto write = [&](const Floats<TestType>& x) {
      float* total = borrowing ? Floats<TestType>::borrow(earlier, {2}).data() : earlier;
      rp::for_each_index<TestType>(2, Accumulate{total, x.data()});
      if (run++ == failing_run) throw std::out_of_range("stopped");
    };
    try {
      static_cast<void>(unary<TestType>(write));
      CHECK(failing_run > 2);
      break;
    } catch (const std::out_of_range&) {
      CHECK(values(target) == Values{1, 2});
    }
  }
}

REPRISE_TEST_BOTH("another thread's part of the same allocation is left alone", "[writes]") {
#ifdef __SANITIZE_THREAD__
  REPRISE_SKIP("a backup reads the other thread's part too, which ThreadSanitizer calls a race");
#endif
  require_device<TestType>();
  const auto block = foreign_floats<TestType>(Values(1024, 0));
  float* const mine = block.data();
  float* const theirs = mine + 512;
  const auto one = floats<TestType>({1, 1});
  const float* const step = one.data();
  rp::synchronize<TestType>();
  const auto add = [&](const Floats<TestType>& x) {
    rp::for_each_index<TestType>(2, Accumulate{mine, x.data()});
  };
  const auto count_up = [&] { rp::for_each_index<TestType>(1, Accumulate{theirs, step}); };

  const auto executable = unary<TestType>(add);
  const int count = repeat_during<TestType>(count_up, [&] {
    for (int i = 0; i < 10; ++i) {
      executable.verify();
      try {
        static_cast<void>(unary<TestType>(add));
      } catch (const rp::CaptureError& error) {
        CHECK_THAT(error.what(), ContainsSubstring("other code is using the same allocation"));
      }
      static_cast<void>(unary<TestType>(add, {.state = {{"mine", block.slice(0, 2)}}}));
    }
  });
  const Values after = values(block);
  CHECK(after[0] == 0);
  CHECK(after[512] == static_cast<float>(count));
}

REPRISE_TEST_BOTH("other code's write between two trial runs is named as a cause", "[writes]") {
  require_device<TestType>();
  const auto block = foreign_floats<TestType>(Values(1024, 0));
  float* const mine = block.data();
  const auto up_and_down = floats<TestType>({1, -1});
  const float* const steps = up_and_down.data();
  rp::synchronize<TestType>();
  int eager_runs = 0;
  const auto add = [&](const Floats<TestType>& x) {
    rp::for_each_index<TestType>(2, Accumulate{mine, x.data()});
    // This stands in for another thread, whose part is as it was after every second run.
    if (!rp::is_current_stream_capturing<TestType>())
      rp::for_each_index<TestType>(1, Accumulate{mine + 512, steps + eager_runs++ % 2});
  };
  CHECK_THROWS_WITH(unary<TestType>(add),
                    ContainsSubstring("the result changes from run to run") &&
                        ContainsSubstring("other code is using the same allocation"));
}

REPRISE_TEST_BOTH("another thread's write during a compile is kept, or refused", "[writes]") {
  require_device<TestType>();
  const auto s = floats<TestType>({0, 0});
  const bool is_state = GENERATE(false, true);
  const auto compile_some = [&] {
    for (int i = 0; i < 10; ++i) {
      try {
        static_cast<void>(
            is_state
                ? unary<TestType>([&](const auto& x) { s += x; }, {.state = {{"s", s}}})
                : unary<TestType>([&](const auto& x) { return s + x; }, {.weights = {{"s", s}}}));
      } catch (const rp::CaptureError& error) {
        CHECK_THAT(error.what(), ContainsSubstring("the change was kept"));
      }
    }
  };
  const int count = repeat_during<TestType>([&] { s += 100; }, compile_some);
  CHECK(values(s) == Values(2, 100 * static_cast<float>(count)));
}

REPRISE_TEST_BOTH("a write through an earlier pointer is not undone in silence", "[writes]") {
  require_device<TestType>();
  const auto s = floats<TestType>({1, 2});
  float* const earlier = s.data();
  const rp::Stream<TestType> other;
  rp::CompileOptions<TestType> options;
  (GENERATE(false, true) ? options.state : options.weights).emplace_back("s", s);
  options.progress = [&](std::uint64_t done, std::uint64_t /*count*/) {
    if (done != 1) return;
    Backend<TestType>::fill(earlier, 0, {1, 8}, other.native_handle());
    other.synchronize();
  };
  CHECK_ERROR(rp::compile<TestType>([&](const auto& x) { return x + s.slice(0, x.size()); },
                                    options, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 2)}}),
              rp::CaptureError, "that write has been undone");
}

REPRISE_TEST_BOTH("a warm-up leaves in undeclared memory what one eager call would", "[writes]") {
  require_device<TestType>();
  const auto block = foreign_floats<TestType>({7, 7, 7, 7});
  float* const middle = block.data() + 1;
  const auto overwrite = [&](const Floats<TestType>& x) {
    Backend<TestType>::copy(middle, x.data(), 8, rp::current_stream<TestType>().native_handle());
  };
  static_cast<void>(
      rp::compile<TestType>(overwrite, {.warm_up = true},
                            rp::InputInfo<float>{"x", {2}}.sample(floats<TestType>({1, 2}))));
  CHECK(values(block) == Values{7, 1, 2, 7});
}

REPRISE_TEST_BOTH("a workspace that grows with the shape must be sized first", "[writes]") {
  require_device<TestType>();
  std::shared_ptr<void> workspace;
  std::int64_t room = 0;
  const auto through_workspace = [&](const Floats<TestType>& x) {
    const std::size_t bytes = 4 * static_cast<std::size_t>(x.size());
    if (x.size() > room) {
      workspace.reset();
      workspace = foreign_memory<TestType>(bytes);
      room = x.size();
    }
    Backend<TestType>::copy(workspace.get(), x.data(), bytes,
                            rp::current_stream<TestType>().native_handle());
    return plus_raw(x, static_cast<const float*>(workspace.get()));
  };
  const rp::InputInfo<float> x{"x", {rp::Dim("n", 1, 1, 4)}};
  const rp::CompileOptions<TestType> options{.warm_up = GENERATE(false, true)};
  CHECK_ERROR(rp::compile<TestType>(through_workspace, options, x), rp::CaptureError,
              "size it first");

  through_workspace(rp::ones<float, TestType>({4}));
  const auto sized = rp::compile<TestType>(through_workspace, options, x);
  CHECK(values(sized(floats<TestType>({1, 2, 3}))) == Values{2, 4, 6});
}

REPRISE_TEST_BOTH("a function may keep a workspace for each stream", "[writes]") {
  require_device<TestType>();
  std::map<const void*, std::shared_ptr<void>> workspaces;
  const auto doubled = unary<TestType>(
      [&](const Floats<TestType>& x) {
        const auto stream = rp::current_stream<TestType>().native_handle();
        std::shared_ptr<void>& workspace = workspaces[stream];
        if (!workspace) workspace = foreign_memory<TestType>(8);
        Backend<TestType>::copy(workspace.get(), x.data(), 8, stream);
        return plus_raw(x, static_cast<const float*>(workspace.get()));
      },
      {.warm_up = true});
  CHECK(workspaces.size() == 1);
  CHECK(values(doubled(floats<TestType>({1, 2}))) == Values{2, 4});
}

REPRISE_TEST_BOTH("a compile under a memory limit can use what is free in the cache", "[writes]") {
  require_device<TestType>();
  rp::empty_cache<TestType>();
  rp::set_memory_limit<TestType>(rp::memory_reserved<TestType>() + 256 * mebibyte);
  static_cast<void>(rp::empty<std::uint8_t, TestType>({200 * mebibyte}));
  const auto three_temporaries = [](const Floats<TestType>& x) {
    std::vector<Floats<TestType>> large;
    while (large.size() < 3) {
      large.push_back(rp::empty<float, TestType>({4 * mebibyte}).slice(0, 2));
      rp::copy(large.back(), x);
    }
    return large[0] + large[1] + large[2];
  };
  Values result;
  CHECK_NOTHROW(result = values(unary<TestType>(three_temporaries)(floats<TestType>({1, 2}))));
  rp::set_memory_limit<TestType>(std::nullopt);
  CHECK(result == Values{3, 6});
}

#if REPRISE_WITH_CUDA
namespace {

// NOLINTBEGIN(*-avoid-non-const-global-variables): module variables
__device__ int largest_seen;
__device__ int call_count;
// NOLINTEND(*-avoid-non-const-global-variables)

__global__ void reset_largest() { largest_seen = 0; }

__global__ void find_largest(const float* in) {
  atomicMax(&largest_seen, static_cast<int>(in[threadIdx.x]));
  __nanosleep(20'000);
}

__global__ void divide_by_largest(float* out, const float* in) {
  out[threadIdx.x] = in[threadIdx.x] / static_cast<float>(largest_seen);
}

__global__ void count_call(float* out) { *out = static_cast<float>(++call_count); }

int calls_counted() {
  int count = -1;
  rp::synchronize();
  REQUIRE(cudaMemcpyFromSymbol(&count, call_count, sizeof count) == cudaSuccess);
  return count;
}

}  // namespace

TEST_CASE("calls whose kernels write a module variable take turns", "[writes]") {
  require_device();
  const auto normalise = compiled_then_loaded(unary<Gpu>([](const Floats<Gpu>& x) {
    auto out = rp::empty<float>({2});
    reset_largest<<<1, 1, 0, native_stream()>>>();
    rp::launch(find_largest, {1, 2}, x);
    rp::launch(divide_by_largest, {1, 2}, out, x);
    return out;
  }));
  const std::vector<rp::Stream<>> streams(4);
  std::vector<Floats<Gpu>> inputs;
  for (int i = 1; i <= 100; ++i) inputs.push_back(floats<Gpu>({1, 2}) * static_cast<float>(i));
  rp::synchronize();
  std::vector<Floats<Gpu>> outputs;
  outputs.reserve(inputs.size());
  for (const auto& x : inputs) outputs.push_back(normalise.on(streams[outputs.size() % 4])(x));
  CHECK(std::ranges::count(outputs, Values{0.5, 1}, &Floats<Gpu>::to_vector) == 100);
}

TEST_CASE("a counter in a module variable counts calls alone", "[writes]") {
  require_saving<Gpu>();
  set_symbol(call_count, 0);
  const auto counted = rp::compile([] {
    auto out = rp::empty<float>({1});
    rp::launch(count_call, {1, 1}, out);
    return out;
  });
  CHECK(calls_counted() == 0);
  const auto loaded = reloaded(counted);
  counted.verify();
  loaded.verify();
  CHECK(calls_counted() == 0);
  CHECK(values(counted()) == Values{1});
  CHECK(values(loaded()) == Values{1});
  CHECK(values(loaded()) == Values{2});
}
#endif
