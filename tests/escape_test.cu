// Work that a function does, and that its graph would lack.

#include <reprise/event.hpp>
#include <reprise/pinned_buffer.hpp>

#include <thread>

#include "support/functions.hpp"

using namespace rp::test;

namespace {

struct Twice {
  float* out;
  const float* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = 2 * in[i]; }
};

/// Doubles the whole fours of `x`, and leaves the rest to `remainder(out, in, count)`.
template <class Tag, class Remainder>
Floats<Tag> twice_in_fours(const Floats<Tag>& x, Remainder remainder) {
  auto out = rp::empty<float, Tag>(x.shape());
  const std::int64_t whole = x.size() / 4 * 4;
  rp::for_each_index<Tag>(whole, Twice{out.data(), x.data()});
  if (whole != x.size()) remainder(out.data() + whole, x.data() + whole, x.size() - whole);
  return out;
}

/// Zeroes the values whose mask is not 0.
struct Mask {
  float* values;
  const std::int32_t* mask;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if (mask[i] != 0) values[i] = 0;
  }
};

/// Converts the integers that a struct on the device points to.
struct ConvertThrough {
  float* out;
  const void* record;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = static_cast<float>((*static_cast<const std::int32_t* const*>(record))[i]);
  }
};
REPRISE_REGISTER_KERNEL("test.convert_through", ConvertThrough);

/// Copies from the entry of a table that `which` picks.
struct PickEntry {
  float* out;
  const std::uint64_t* table;
  const std::int32_t* which;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = reinterpret_cast<const float*>(table[*which == 7 ? 1 : 0])[i];
  }
};
REPRISE_REGISTER_KERNEL("test.pick_entry", PickEntry);

}  // namespace

REPRISE_TEST_BOTH("work that escapes only at some sizes is refused, naming one", "[escape]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  const auto elsewhere = [&](float* out, const float* in, std::int64_t count) {
    Backend<TestType>::copy(out, in, 4 * static_cast<std::size_t>(count), other.native_handle());
  };
  const rp::InputInfo<float> few{"x", {rp::Dim("n", 4, 4, 8)}};
  CHECK_ERROR(rp::compile<TestType>(
                  [&](const Floats<TestType>& x) { return twice_in_fours(x, elsewhere); }, few),
              rp::CaptureError, "at n = 5: ");

  // No trial runs this size.
  const auto once = [&](const Floats<TestType>& x) {
    auto out = x + 1;
    if (x.size() == 777) elsewhere(out.data(), x.data(), 1);
    return out;
  };
  CHECK_ERROR(rp::compile<TestType>(once, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 1000)}}),
              rp::CaptureError, "at n = 777: ");
}

REPRISE_TEST_BOTH("an output that is left unwritten at some sizes is refused, naming one",
                  "[escape]") {
  require_device<TestType>();
  const std::int64_t largest = GENERATE(8, 400);
  const auto forgetful = [](const Floats<TestType>& x) {
    return twice_in_fours(x, [](float* /*out*/, const float* /*in*/, std::int64_t /*count*/) {});
  };
  CHECK_ERROR(
      rp::compile<TestType>(forgetful, rp::InputInfo<float>{"x", {rp::Dim("n", 4, 4, largest)}}),
      rp::CaptureError, "at n = 5: ");
}

REPRISE_TEST_BOTH("a kernel on a stream outside the capture is refused though zeros hide it",
                  "[escape]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  const auto masked = [&](const Floats<TestType>& x,
                          const rp::Tensor<std::int32_t, TestType>& mask) {
    auto out = x + 1;
    const Mask apply{out.data(), mask.data()};
    const rp::StreamGuard guard(other);
    rp::for_each_index<TestType>(2, apply);
    return out;
  };
  CHECK_ERROR(rp::compile<TestType>(masked, rp::InputInfo<float>{"x", {2}},
                                    rp::InputInfo<std::int32_t>{"mask", {2}}),
              rp::CaptureError, "escaped the capture");
}

REPRISE_TEST_BOTH("work that escapes is refused though it loses its race in each eager run",
                  "[escape]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  const auto clear_first = [&](const Floats<TestType>& x) {
    auto out = rp::empty<float, TestType>(x.shape());
    if (x.size() == 1) Backend<TestType>::fill(out.data(), 0, {1, 4}, other.native_handle());
    if (!rp::is_current_stream_capturing<TestType>()) other.synchronize();
    rp::copy(out, x);
    return out;
  };
  const rp::InputInfo<float> x{"x", {rp::Dim("n", 1, 1, GENERATE(1, 2))}};
  CHECK_ERROR(rp::compile<TestType>(clear_first, x), rp::CaptureError, "escaped the capture");
}

REPRISE_TEST_BOTH("a struct made on the host reads the integers of each call",
                  "[escape][capture]") {
  require_device<TestType>();
  using Ints = rp::Tensor<std::int32_t, TestType>;
  const auto convert = [](const Ints& ids) {
    auto out = rp::empty<float, TestType>(ids.shape());
    const auto record = table_of<TestType>({ids.data()});
    rp::for_each_index<TestType>(ids.size(), ConvertThrough{out.data(), record.data()});
    return out;
  };
  const auto executable =
      compiled_then_loaded(rp::compile<TestType>(convert, rp::InputInfo<std::int32_t>{"ids", {2}}));
  CHECK(values(executable(Ints::from_host({3, 4}, {2}))) == Values{3, 4});
  CHECK_ERROR(
      rp::compile<TestType>(convert, rp::InputInfo<std::int32_t>{"ids", {rp::Dim("n", 1, 1, 2)}}),
      rp::CaptureError, "a table made on the host");
}

REPRISE_TEST_BOTH("an entry of a host table that no sample picks still leads to its input",
                  "[escape][capture]") {
  require_device<TestType>();
  using Ints = rp::Tensor<std::int32_t, TestType>;
  const auto pick = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& a, const Floats<TestType>& b, const Ints& which) {
        auto out = rp::empty<float, TestType>({2});
        const auto table = table_of<TestType>({a.data(), b.data()});
        rp::for_each_index<TestType>(2, PickEntry{out.data(), table.data(), which.data()});
        return out;
      },
      rp::InputInfo<float>{"a", {2}}, rp::InputInfo<float>{"b", {2}},
      rp::InputInfo<std::int32_t>{"which", {1}}));
  CHECK(values(pick(floats<TestType>({1, 2}), floats<TestType>({3, 4}),
                    rp::full<std::int32_t, TestType>({1}, 7))) == Values{3, 4});
}

REPRISE_TEST_BOTH("an event that does more than fork or join is refused", "[escape]") {
  require_device<TestType>();
  using X = const Floats<TestType>&;
  const rp::PinnedBuffer<float, TestType> pinned(2);
  const rp::Event<TestType> done;
  CHECK_ERROR(unary<TestType>([&](X x) {
                rp::copy(pinned, x);
                done.record();
              }),
              rp::CaptureError, "records an event");

  const rp::Event<TestType, rp::EventFlags::timing> start;
  const rp::Event<TestType, rp::EventFlags::timing> stop;
  const auto timed = [&](X x) {
    start.record();
    auto y = x + 1;
    stop.record();
    return y;
  };
  CHECK_ERROR(unary<TestType>(timed), rp::CaptureError, "records an event");

  const rp::Event<TestType> ready;
  CHECK_ERROR(unary<TestType>([&](X x) {
                ready.wait();
                return x + 1;
              }),
              rp::CaptureError, "waits for an event that it did not record");
}

REPRISE_TEST_BOTH("an event that joins a function's streams cannot be waited for outside",
                  "[escape]") {
  require_device<TestType>();
  const rp::Stream<TestType> side;
  const rp::Event<TestType> done;
  const auto forking = unary<TestType>([&](const Floats<TestType>& x) {
    side.wait_event(rp::current_stream<TestType>().record_event());
    done.record(side);
    done.wait();
    return x + 1;
  });
  CHECK(values(forking(floats<TestType>({1, 2}))) == Values{2, 3});
  CHECK_THROWS_AS(done.synchronize(), rp::Error);
  done.record();
  CHECK_NOTHROW(done.synchronize());
}

REPRISE_TEST_BOTH("a function that writes its size to pinned memory is refused", "[escape]") {
  require_device<TestType>();
  const rp::PinnedBuffer<float, TestType> size(1);
  const auto divide = [&](const Floats<TestType>& x) {
    size.data()[0] = static_cast<float>(x.size());
    const auto divisor = rp::empty<float, TestType>({1});
    rp::copy(divisor, size);
    return x / divisor.reshape({});
  };
  CHECK_ERROR(rp::compile<TestType>(divide, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 2)}}),
              rp::CaptureError, "pinned memory that the graph uses changed");
}

REPRISE_TEST_BOTH("a function that writes the same bytes to pinned memory is refused", "[escape]") {
  require_device<TestType>();
  const rp::PinnedBuffer<float, TestType> staging(2);
  const std::int64_t from = GENERATE(1, 3);
  const auto triple = [&](const Floats<TestType>& x) {
    if (x.size() < from) return x * 3;
    staging.data()[1] = 3;
    const auto factors = rp::empty<float, TestType>({2});
    rp::copy(factors, staging);
    return x * factors.slice(1, 2).reshape({});
  };
  CHECK_ERROR(rp::compile<TestType>(triple, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 4)}}),
              rp::CaptureError, "pinned memory that the graph uses changed");
  CHECK(staging.span()[0] == 0);
  CHECK(staging.span()[1] == 3);
}

REPRISE_TEST_BOTH("a function may take a pinned buffer's pointer, and write beside what it uses",
                  "[escape]") {
  require_device<TestType>();
  const rp::PinnedBuffer<float, TestType> staging(3);
  float* const real = staging.data();
  real[0] = real[1] = 10;
  bool always_intact = true;
  const auto add = unary<TestType>([&](const Floats<TestType>& x) {
    always_intact &= real[0] == 10;  // as another thread would see it
    staging.data()[2] = 1;
    const auto terms = rp::empty<float, TestType>({2});
    Backend<TestType>::copy(terms.data(), staging.data(), 8,
                            rp::current_stream<TestType>().native_handle());
    return x + terms;
  });
  CHECK(always_intact);
  real[1] = 20;
  CHECK(values(add(floats<TestType>({1, 2}))) == Values{11, 22});
}

REPRISE_TEST_BOTH("an escaped reset is refused though the state is zero already", "[escape]") {
  require_device<TestType>();
  const rp::Stream<TestType> other;
  const bool raw = GENERATE(false, true);
  const std::int64_t from = GENERATE(1, 3);
  const auto total = raw ? foreign_floats<TestType>({0}) : floats<TestType>({0});
  float* const sum = total.data();
  const auto reset_and_add = [&](const Floats<TestType>& x) {
    if (x.size() < from) return;
    Backend<TestType>::fill(sum, 0, {1, 4}, other.native_handle());
    if (!rp::is_current_stream_capturing<TestType>()) other.synchronize();
    // ThreadSanitizer would see the reset race with a backup. A capturing thread may not wait.
    if constexpr (!rp::GpuTag<TestType>) std::thread([&] { other.synchronize(); }).join();
    rp::for_each_index<TestType>(1, Accumulate{sum, x.data()});
  };
  CHECK_ERROR(
      rp::compile<TestType>(reset_and_add, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 4)}}),
      rp::CaptureError, "escaped the capture");
  CHECK(values(total) == Values{0});
}

REPRISE_TEST_BOTH("a function that waits only at some sizes is refused, naming one", "[escape]") {
  require_device<TestType>();
  const auto waits = [](const Floats<TestType>& x) {
    if (x.size() == 6) rp::synchronize<TestType>();
    return x + 1;
  };
  CHECK_ERROR(rp::compile<TestType>(waits, rp::InputInfo<float>{"x", {rp::Dim("n", 1, 1, 8)}}),
              rp::CaptureError, "at n = 6: the function synchronised");
}

REPRISE_TEST_BOTH("two unnamed ranges that must be equal get the advice to name them", "[escape]") {
  require_device<TestType>();
  const std::vector<rp::Extent> shape(1, rp::Dim(2, 2, 4));
  CHECK_ERROR(
      rp::compile<TestType>([](const auto& a, const auto& b) { return a + b; },
                            rp::InputInfo<float>("a", shape), rp::InputInfo<float>("b", shape)),
      rp::ArgumentError, "give both one named Dim");
}

#if REPRISE_WITH_CUDA
namespace {

template <class Functor>
__global__ void each_thread(Functor functor) {
  functor(threadIdx.x);
}

}  // namespace

TEST_CASE("a kernel that lacks its stream is refused, at a remainder or under a mask", "[escape]") {
  require_device();
  const auto on_stream_0 = [](float* out, const float* in, std::int64_t count) {
    each_thread<<<1, static_cast<unsigned>(count)>>>(Twice{out, in});
  };
  const std::int64_t opt = GENERATE(4, 5);
  CHECK_ERROR(rp::compile([&](const Floats<Gpu>& x) { return twice_in_fours(x, on_stream_0); },
                          rp::InputInfo<float>{"x", {rp::Dim("n", 4, opt, 8)}}),
              rp::CaptureError, "at n = 5: ");

  const auto masked = [](const Floats<Gpu>& x, const rp::Tensor<std::int32_t>& mask) {
    auto out = x + 1;
    each_thread<<<1, 2>>>(Mask{out.data(), mask.data()});
    return out;
  };
  CHECK_ERROR(
      rp::compile(masked, rp::InputInfo<float>{"x", {2}}, rp::InputInfo<std::int32_t>{"mask", {2}}),
      rp::CaptureError, "stream 0");
}

TEST_CASE("a fill that lacks its stream is refused though it changes nothing yet", "[escape]") {
  require_device();
  const auto total = rp::zeros<float>({2});
  const bool asynchronous = GENERATE(true, false);
  const auto reset_and_add = [&](const Floats<Gpu>& x) {
    float* const sum = total.data();
    static_cast<void>(asynchronous ? cudaMemsetAsync(sum, 0, 8) : cudaMemset(sum, 0, 8));
    rp::for_each_index(2, Accumulate{sum, x.data()});
  };
  CHECK_ERROR(unary<Gpu>(reset_and_add, {.state = {{"total", total}}}), rp::CaptureError,
              "capture");
}

TEST_CASE("CUDA's own wait for an event that is not yet recorded is refused", "[escape]") {
  require_saving<Gpu>();
  const rp::Event<> ready;
  const auto waiting = [&](const Floats<Gpu>& x) {
    cudaStreamWaitEvent(native_stream(), ready.native_handle());
    return x + 1;
  };
  CHECK_ERROR(unary<Gpu>(waiting), rp::CaptureError, "an event that the function did not record");
}

TEST_CASE("an event that CUDA's own call records in a function gives an error, not an old answer",
          "[escape]") {
  require_device();
  cudaEvent_t done = nullptr;
  REQUIRE(cudaEventCreate(&done) == cudaSuccess);
  const auto executable = unary<Gpu>([&](const Floats<Gpu>& x) {
    auto y = x + 1;
    cudaEventRecord(done, native_stream());
    return y;
  });
  executable(floats<Gpu>({1, 2}));
  CHECK(cudaEventSynchronize(done) != cudaSuccess);
  cudaGetLastError();
  CHECK(cudaEventDestroy(done) == cudaSuccess);
}
#endif
