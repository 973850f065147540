// Kernels, random numbers, and working beside the rest of CUDA.

#include <reprise/blas.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/runtime/graphs.hpp>
#include <reprise/launch.hpp>
#include <reprise/mdspan.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>
#include <reprise/random.hpp>

#ifdef __CUDACC__
#include <cuComplex.h>
#include <cub/device/device_reduce.cuh>
#include <cublas_v2.h>
#include <cuda/std/mdspan>
#include <cuda/stream_ref>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#endif

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "support/devices.hpp"

namespace {

using rp::test::floats;
using rp::test::Gate;
using rp::test::require_device;
using Values = std::vector<float>;

struct CountVisits {
  int* visits;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { ++visits[i]; }
};

struct KeepLastIndex {
  std::int64_t* last;
  std::int64_t count;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    if (i == count - 1) *last = i;
  }
};

struct Philox {
  std::uint32_t* out;
  rp::detail::Draw draw;
  std::uint64_t position;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*i*/) const {
    const rp::detail::Block128 bits = rp::detail::philox(draw, position);
    out[0] = bits.x, out[1] = bits.y, out[2] = bits.z, out[3] = bits.w;
  }
};

template <class T, class Tag>
std::vector<double> widened(const rp::Tensor<T, Tag>& tensor) {
  const auto values = tensor.to_vector();
  return {values.begin(), values.end()};
}

/// The mean of `(value - centre) ^ power`.
double moment(const std::vector<double>& values, double centre, int power) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value - centre, power);
  return sum / static_cast<double>(values.size());
}

template <class T, class Tag>
std::vector<double> second_uniform(std::int64_t count) {
  rp::manual_seed<Tag>(0x123456789abcdef);
  static_cast<void>(rp::uniform<T, Tag>({1}));
  return widened(rp::uniform<T, Tag>({count}));
}

/// Checks products whose terms are 256 in the first half of each sum and -256 in the second. One
/// term in 1,024 of the first half is 258, and those extra 2s are all that is left. Every partial
/// sum is exact in float, while one of 256 terms overflows float16, and loses the 2s in bfloat16.
template <class T, class Tag>
void check_cancelling_sums(std::int64_t rows, std::int64_t columns, std::int64_t inner) {
  CAPTURE(rp::dtype_of<T>, rows, columns, inner);
  std::vector<T> by_column;
  for (std::int64_t k = 0; k < inner; ++k) {
    const float positive = k % 1024 == 0 ? 16.125F : 16.0F;
    by_column.insert(by_column.end(), static_cast<std::size_t>(columns),
                     T(k < inner / 2 ? positive : -16.0F));
  }
  std::vector<T> by_row;
  by_row.reserve(by_column.size());
  for (std::int64_t at = 0; at < columns * inner; ++at)
    by_row.push_back(by_column[static_cast<std::size_t>(at % inner * columns)]);

  const auto input = rp::full<T, Tag>(rp::Shape(rows, inner), T(16.0F));
  const auto matrix = rp::Tensor<T, Tag>::from_host(by_column, rp::Shape(inner, columns));
  const auto weight = rp::Tensor<T, Tag>::from_host(by_row, rp::Shape(columns, inner));
  const auto bias = rp::ones<T, Tag>(rp::Shape(columns + 1));
  const auto distinct = [](const rp::Tensor<T, Tag>& product) {
    Values found;
    for (const T value : product.to_vector()) {
      if (found.empty() || found.back() != static_cast<float>(value))
        found.push_back(static_cast<float>(value));
    }
    return found;
  };
  const float left = static_cast<float>(inner) / 1024;
  CHECK(distinct(rp::matmul(input, matrix)) == Values(1, left));
  CHECK(distinct(rp::linear(input, weight)) == Values(1, left));
  // An aligned bias goes to cuBLASLt, and any other to cuBLAS.
  CHECK(distinct(rp::linear(input, weight, bias.slice(0, columns))) == Values(1, left + 1));
  CHECK(distinct(rp::linear(input, weight, bias.slice(1, columns + 1))) == Values(1, left + 1));
}

}  // namespace

REPRISE_TEST_BOTH("the four operators take tensors and host values on either side", "[ops]") {
  require_device<TestType>();
  const auto a = floats<TestType>({8, -4});
  const auto b = floats<TestType>({2, 4}).as_const();
  CHECK((a + b).to_vector() == Values{10, 0});
  CHECK((a - b).to_vector() == Values{6, -8});
  CHECK((a * b).to_vector() == Values{16, -16});
  CHECK((a / b).to_vector() == Values{4, -1});
  CHECK(((b + 1) * 2 / 4 - 1).to_vector() == Values{0.5, 1.5});
  CHECK((1 + 2 * (3 - 8 / b)).to_vector() == Values{-1, 3});
  const auto two = rp::full<float, TestType>({}, 2);
  CHECK((a / two).to_vector() == Values{4, -2});
  CHECK((two - a).to_vector() == Values{-6, 6});
  CHECK((two * two).shape() == rp::Shape{});
  CHECK((a.slice(0, 0) + two).shape() == rp::Shape{0});
  CHECK(a.to_vector() == Values{8, -4});
}

REPRISE_TEST_BOTH("the in-place operators write to the storage that they are given", "[ops]") {
  require_device<TestType>();
  const auto whole = floats<TestType>({100, 8, 4, 100});
  const auto middle = whole.slice(1, 3);
  const auto other = floats<TestType>({2, 4});
  (((middle += other) *= middle) -= other) /= other;
  CHECK(whole.to_vector() == Values{100, 49, 15, 100});
  (((middle += 1) *= 3) -= 2) /= 2;
  CHECK(whole.to_vector() == Values{100, 74, 23, 100});
}

REPRISE_TEST_BOTH("operands that do not fit are refused", "[ops]") {
  require_device<TestType>();
  const auto a = floats<TestType>({1, 2, 3});
  CHECK_ERROR(a + a.slice(0, 1), rp::ArgumentError, "cannot add float32[3] and float32[1]");
  CHECK_ERROR((rp::ones<float, TestType>({}) *= a), rp::ArgumentError, "into float32[]");
  CHECK_ERROR(a.slice(0, 2) -= a.slice(1, 3), rp::ArgumentError, "partly overlaps");
  CHECK(a.to_vector() == Values{1, 2, 3});
}

TEST_CASE("an operator runs on its tensors' device, and refuses two", "[ops]") {
  const auto there = rp::ones<float, rp::cpu>({2}, 1);
  const auto sum = there + there;
  CHECK(sum.device().index() == 1);
  CHECK(sum.to_vector() == Values{2, 2});
  CHECK_ERROR(there + floats<rp::cpu>({1, 2}), rp::ArgumentError, "on cpu:1 and cpu:0");
}

REPRISE_TEST_BOTH("integers wrap, and dividing them never traps", "[ops]") {
  require_device<TestType>();
  using Ints = rp::Tensor<int, TestType>;
  constexpr int lowest = std::numeric_limits<int>::min();
  const auto a = Ints::from_host({lowest, 7, -7}, {3});
  CHECK((a / Ints::from_host({-1, 0, 2}, {3})).to_vector() == std::vector{lowest, 0, -3});
  CHECK((a - 1).to_vector()[0] == std::numeric_limits<int>::max());
  const auto large = rp::full<std::uint16_t, TestType>({}, 0xffff);
  CHECK((large * large).to_vector()[0] == 1);
  CHECK((rp::full<long long, TestType>({}, 1LL << 40) + 1).to_vector()[0] == (1LL << 40) + 1);
}

REPRISE_TEST_BOTH("halves and complex numbers have arithmetic of their own", "[ops]") {
  require_device<TestType>();
  CHECK(widened(rp::full<rp::float16, TestType>({}, 2048.0F) + 3.0F)[0] == 2052);
  CHECK(widened(rp::full<rp::bfloat16, TestType>({}, 256.0F) + 1.0F)[0] == 256);
  const auto z = rp::full<rp::complex<double>, TestType>({}, {1, 2});
  CHECK((z * z).to_vector()[0] == rp::complex<double>(-3, 4));
}

REPRISE_TEST_BOTH("relu zeroes negative elements, and lets a NaN through", "[ops]") {
  require_device<TestType>();
  const Values out = rp::relu(floats<TestType>({-2, 0, 3, std::nanf("")})).to_vector();
  CHECK(Values(out.begin(), out.end() - 1) == Values{0, 0, 3});
  CHECK(std::isnan(out.back()));
}

REPRISE_TEST_BOTH("a long product of halves keeps its partial sums in float", "[ops]") {
  require_device<TestType>();
  const auto check = [](std::int64_t rows, std::int64_t columns, std::int64_t inner) {
    check_cancelling_sums<rp::float16, TestType>(rows, columns, inner);
    check_cancelling_sums<rp::bfloat16, TestType>(rows, columns, inner);
  };
  check(1, 2, 16'384);
  if (!rp::GpuTag<TestType>) return;
  // cuBLAS decides from the sizes whether to split a sum, and how to add up the parts.
  check(1, 64, 16'384);
  check(8, 8, 65'536);
  check(16, 32, 16'384);
  check(64, 64, 32'768);
  check(128, 128, 16'384);
  // On an H200, cuBLAS 13 rounds the parts of these two unless it is told not to.
  check(16, 100, 2048);
  check(128, 100, 2048);
}

REPRISE_TEST_BOTH("an operator waits for an operand from another stream", "[ops]") {
  require_device<TestType>();
  const auto a = rp::zeros<float, TestType>({2});
  const auto warm = (a += 1) + a;
  const rp::Stream<TestType> other;
  Gate gate(other);
  {
    const rp::StreamGuard guard(other);
    a += 1;
  }
  const auto sum = a + a;
  gate.open();
  CHECK(sum.to_vector() == Values{4, 4});
}

REPRISE_TEST_BOTH("for_each_index visits each index once, and no other", "[ops]") {
  require_device<TestType>();
  const int count = GENERATE(0, 1, 256, 1000);
  const auto visits = rp::zeros<int, TestType>({count + 1});
  rp::for_each_index<TestType>(count, CountVisits{visits.data()});
  const auto seen = visits.to_vector();
  CHECK(std::count(seen.begin(), seen.end() - 1, 1) == count);
  CHECK(seen.back() == 0);
  CHECK_ERROR(rp::for_each_index<TestType>(-1, CountVisits{}), rp::ArgumentError, "negative");
}

TEST_CASE("for_each_index reaches indices past 2^32 on a GPU", "[ops]") {
  require_device();
  const std::int64_t count = (std::int64_t{1} << 32) + 5;
  const auto last = rp::zeros<std::int64_t>({});
  rp::for_each_index(count, KeepLastIndex{last.data(), count});
  CHECK(last.to_vector()[0] == count - 1);
}

REPRISE_TEST_BOTH("Philox matches its published vectors", "[random]") {
  require_device<TestType>();
  using Words = std::vector<std::uint32_t>;
  const auto block = [](std::uint64_t key, std::uint64_t low, std::uint64_t high) {
    const auto out = rp::empty<std::uint32_t, TestType>({4});
    rp::for_each_index<TestType>(1, Philox{out.data(), {key, high}, low});
    return out.to_vector();
  };
  // Random123's known answers for philox4x32 with 10 rounds.
  CHECK(block(0, 0, 0) == Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(block(~0ULL, ~0ULL, ~0ULL) == Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(block(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e) ==
        Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});

  rp::manual_seed<TestType>(0);
  CHECK(rp::uniform<float, TestType>({}).to_vector()[0] == 0x0.6627e8p0F);
}

REPRISE_TEST_BOTH("a seed repeats its numbers, whatever the shapes and streams", "[random]") {
  require_device<TestType>();
  const auto draw = [](const rp::Shape& shape) {
    return rp::uniform<float, TestType>(shape).reshape({shape.count()}).slice(0, 6).to_vector();
  };
  rp::manual_seed<TestType>(7);
  const Values first = draw({6});
  const Values second = draw({6});
  CHECK(first != second);
  const rp::StreamGuard guard{rp::Stream<TestType>()};
  rp::manual_seed<TestType>(7);
  CHECK(draw({30, 100}) == first);
  CHECK(draw({2, 3}) == second);
  rp::manual_seed_all<TestType>(7);
  CHECK(draw({6}) == first);
  rp::manual_seed<TestType>(7 + (1ULL << 32));
  CHECK(draw({6}) != first);
}

TEST_CASE("manual_seed seeds one device, and manual_seed_all every one", "[random]") {
  const auto draw = [](int device) { return rp::normal<float, rp::cpu>({4}, device).to_vector(); };
  rp::manual_seed_all<rp::cpu>(3);
  const Values first = draw(0);
  CHECK(draw(1) == first);
  CHECK(draw(2) == first);
  rp::manual_seed<rp::cpu>(3, 1);
  CHECK(draw(1) == first);
  CHECK(draw(2) != first);
}

TEST_CASE("uniform is bit-equal on both tags, and normal is close", "[random]") {
  require_device();
  CHECK((second_uniform<float, rp::gpu<>>(5000) == second_uniform<float, rp::cpu>(5000)));
  CHECK((second_uniform<double, rp::gpu<>>(5000) == second_uniform<double, rp::cpu>(5000)));
  CHECK((second_uniform<rp::float16, rp::gpu<>>(500) == second_uniform<rp::float16, rp::cpu>(500)));
  const auto on_gpu = widened(rp::normal<float>({1000}));
  const auto on_cpu = widened(rp::normal<float, rp::cpu>({1000}));
  CHECK(std::ranges::equal(on_gpu, on_cpu,
                           [](double a, double b) { return std::abs(a - b) < 1e-4; }));
}

TEST_CASE("an element past the largest grid depends on its index alone", "[random]") {
  require_device();
  const std::int64_t index = (1 << 24) + 77;
  rp::manual_seed(9);
  const auto last = rp::uniform<float>({index + 1}).slice(index, index + 1).to_vector()[0];
  CHECK(last == static_cast<float>(rp::detail::philox({9, 0}, index).x >> 8) * 0x1p-24F);
}

REPRISE_TEST_BOTH("uniform and normal have their distributions", "[random]") {
  require_device<TestType>();
  rp::manual_seed<TestType>(1);
  // Each margin is about five standard errors.
  const auto flat = widened(rp::uniform<double, TestType>({20'000}));
  CHECK(moment(flat, 0, 1) == Approx(0.5).margin(0.01));
  CHECK(moment(flat, 0.5, 2) == Approx(1.0 / 12).margin(0.003));
  const auto bell = widened(rp::normal<float, TestType>({20'000}));
  CHECK(moment(bell, 0, 1) == Approx(0).margin(0.035));
  CHECK(moment(bell, 0, 2) == Approx(1).margin(0.05));
  CHECK(moment(bell, 0, 4) == Approx(3).margin(0.35));

  // With so few values, rounding would soon reach 1.
  const auto coarse = widened(rp::uniform<rp::bfloat16, TestType>({5000}));
  CHECK(std::ranges::min(coarse) == 0);
  CHECK(std::ranges::max(coarse) == 255.0 / 256);
}

REPRISE_TEST_BOTH("random numbers are refused in a capture that reprise did not start",
                  "[random]") {
  require_device<TestType>();
  using Backend = rp::detail::BackendOf<TestType>;
  const rp::Stream<TestType> stream;
  const rp::StreamGuard guard(stream);
  Backend::Graphs::begin_capture(stream.native_handle());
  CHECK_ERROR((rp::uniform<float, TestType>({2})), rp::CaptureError, "would repeat them");
  CHECK_NOTHROW(Backend::Graphs::end_capture(stream.native_handle()));
}

#ifdef __CUDACC__

namespace {

static_assert(sizeof(rp::float16) == sizeof(__half) && alignof(rp::float16) == alignof(__half));
static_assert(sizeof(rp::bfloat16) == sizeof(__nv_bfloat16));
static_assert(alignof(rp::complex<float>) == alignof(cuFloatComplex));
static_assert(alignof(rp::complex<double>) == alignof(cuDoubleComplex));

using Matrix = cuda::std::mdspan<float, cuda::std::dextents<int, 2>>;

__global__ void scale(float* out, const float* in, float factor) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] * factor;
}

__global__ void via_shared(float* out, unsigned last) {
  extern __shared__ float shared[];
  if (threadIdx.x == 0) shared[last] = 42;
  __syncthreads();
  if (threadIdx.x == 1) *out = shared[last];
}

__global__ void number_cells(Matrix matrix) {
  matrix(blockIdx.x, threadIdx.x) = static_cast<float>(10 * blockIdx.x + threadIdx.x);
}

struct ToHalves {
  const float* in;
  rp::float16* halves;
  __host__ __device__ void operator()(std::int64_t i) const { halves[i] = in[i]; }
};

/// Floats of every exponent, with mantissas at and beside the ties of both half types.
Values awkward_floats() {
  Values values;
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += 0x7000) {
    for (const unsigned beside : {0U, 1U, ~0U}) {
      values.push_back(rp::detail::bits_as<float>(static_cast<unsigned>(bits) + beside));
    }
  }
  return values;
}

}  // namespace

TEST_CASE("float16 and bfloat16 round as CUDA's types do", "[ops]") {
  const auto agrees = [](float value) {
    return rp::float16(value).bits == __half_as_ushort(__float2half_rn(value)) &&
           rp::bfloat16(value).bits == __bfloat16_as_ushort(__float2bfloat16_rn(value));
  };
  CHECK(std::ranges::all_of(awkward_floats(), agrees));
}

TEST_CASE("float16 rounds alike on the host and on a GPU", "[ops]") {
  require_device();
  const Values values = awkward_floats();
  const auto in = floats<rp::gpu<>>(values);
  const auto halves = rp::empty<rp::float16>(in.shape());
  rp::for_each_index(in.size(), ToHalves{in.data(), halves.data()});
  CHECK(std::ranges::equal(halves.to_vector(), values, [](rp::float16 got, float value) {
    return got.bits == rp::float16(value).bits;
  }));
}

TEST_CASE("launch takes tensors, pinned buffers and values, and orders their streams", "[ops]") {
  require_device();
  const rp::PinnedBuffer<float> host(4);
  const auto in = floats<rp::gpu<>>({1, 2, 3, 4});
  const auto out = rp::zeros<float>({4});
  rp::launch(scale, {2, 2}, out, in.as_const(), 2.0F);
  rp::launch(scale, {0, 2}, out, in, 100.0F);
  const rp::Stream other;
  Gate gate(other);
  {
    const rp::StreamGuard guard(other);
    rp::launch(scale, {1, 4}, out, out, 3.0F);
  }
  rp::launch(scale, {4, 1}, host, out, 0.5F);
  gate.open();
  CHECK(std::ranges::equal(host.span(), Values{3, 6, 9, 12}));
}

TEST_CASE("launch raises the limit on shared memory, and reports a bad launch", "[ops]") {
  require_device();
  const auto out = rp::zeros<float>({1});
  CHECK_ERROR(rp::launch(scale, {1, 5000}, out, out, 1.0F), rp::CudaError, "cudaLaunchKernel");
  CHECK(cudaGetLastError() == cudaSuccess);
  const std::size_t bytes = rp::get_device_properties().max_shared_memory_per_block;
  rp::launch(via_shared, {1, 2, bytes}, out, static_cast<unsigned>(bytes / 4 - 1));
  CHECK(out.to_vector() == Values{42});
}

TEST_CASE("our streams pass to Thrust, a launch, cuBLAS and CUB", "[ops]") {
  require_device();
  const rp::Stream stream;
  const cudaStream_t handle = stream.native_handle();  // NOLINT(misc-misplaced-const)
  const auto x = rp::empty<float>({100});
  const auto sum = rp::empty<float>({});
  thrust::sequence(thrust::cuda::par_nosync.on(handle), x.data(stream), x.data(stream) + 100);
  scale<<<1, 100, 0, handle>>>(x.data(stream), x.data(stream), 2);

  cublasHandle_t blas = nullptr;
  const float three = 3;
  REQUIRE(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS);
  CHECK(cublasSetStream(blas, handle) == CUBLAS_STATUS_SUCCESS);
  CHECK(cublasSscal(blas, 100, &three, x.data(stream), 1) == CUBLAS_STATUS_SUCCESS);

  std::size_t bytes = 0;
  const auto reduce = [&](void* work) {
    return cub::DeviceReduce::Sum(work, bytes, x.data(stream), sum.data(stream), 100, handle);
  };
  REQUIRE(reduce(nullptr) == cudaSuccess);
  REQUIRE(reduce(rp::empty<std::uint8_t>({bytes}).data(stream)) == cudaSuccess);
  CHECK(sum.to_vector() == Values{6 * 4950});
  CHECK(cublasDestroy(blas) == CUBLAS_STATUS_SUCCESS);
}

TEST_CASE("a cudaStream_t, a cuda::stream_ref and stream 0 pass to us", "[ops]") {
  require_device();
  cudaStream_t handle = nullptr;
  REQUIRE(cudaStreamCreate(&handle) == cudaSuccess);
  const auto x = rp::ones<float>({2});
  {
    const auto stream = rp::Stream<>::borrow(handle);
    CHECK(rp::Stream<>::borrow(cuda::stream_ref(handle)) == stream);
    for (const auto& each : {stream, rp::Stream<>::borrow(nullptr), stream}) {
      const rp::StreamGuard guard(each);
      x += x;
    }
  }
  CHECK(cudaStreamDestroy(handle) == cudaSuccess);
  CHECK(x.to_vector() == Values{8, 8});
  CHECK_ERROR(rp::Stream<>::borrow(cudaStreamPerThread), rp::ArgumentError, "on each thread");
}

TEST_CASE("tensors made in a caller's own capture live as long as its graph", "[ops]") {
  require_device();
  const auto total = rp::zeros<float>({2});
  total += total + total;  // loads the kernel
  const rp::Stream stream;
  const rp::StreamGuard guard(stream);
  int calls = 0;

  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream.native_handle(), cudaStreamCaptureModeGlobal) ==
          cudaSuccess);
  CHECK_NOTHROW(total += floats<rp::gpu<>>({1, 2}) + rp::full<float>({2}, 10));
  CHECK_NOTHROW(stream.enqueue([&] { ++calls; }));
  REQUIRE(cudaStreamEndCapture(stream.native_handle(), &graph) == cudaSuccess);
  cudaGraphExec_t instance = nullptr;
  REQUIRE(cudaGraphInstantiate(&instance, graph) == cudaSuccess);
  CHECK(cudaGraphDestroy(graph) == cudaSuccess);

  rp::empty_cache();
  std::vector<rp::Tensor<float>> sentinels(20);
  for (auto& sentinel : sentinels) sentinel = rp::full<float>({2}, -1);
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaGraphLaunch(instance, stream.native_handle()) == cudaSuccess);
  }
  CHECK(total.to_vector() == Values{22, 24});
  CHECK(calls == 2);
  for (const auto& sentinel : sentinels) CHECK(sentinel.to_vector() == Values{-1, -1});
  CHECK(cudaGraphExecDestroy(instance) == cudaSuccess);
}

TEST_CASE("a kernel takes a tensor as a cuda::std::mdspan", "[mdspan]") {
  require_device();
  const auto tensor = rp::empty<float>({2, 3});
  rp::launch(number_cells, {2, 3}, rp::to_mdspan<Matrix>(tensor));
  CHECK(rp::from_mdspan(rp::to_mdspan<Matrix>(tensor)).to_vector() == Values{0, 1, 2, 10, 11, 12});
}

TEST_CASE("a real mdspan of any rank works, in row-major order only", "[mdspan]") {
  namespace md = cuda::std;
  const auto tensor = floats<rp::cpu>({0, 1, 2, 3, 4, 5}).reshape({2, 3});
  const auto fixed = rp::to_mdspan<md::mdspan<const float, md::extents<int, 2, 3>>>(tensor);
  CHECK(rp::from_mdspan<rp::cpu>(fixed).to_vector()[4] == 4);
  const auto one = tensor.reshape({6}).slice(5, 6).reshape({});
  CHECK(rp::from_mdspan<rp::cpu>(rp::to_mdspan<md::mdspan<float, md::extents<int>>>(one))
            .to_vector() == Values{5});
  using Columns = md::mdspan<float, md::dextents<std::size_t, 2>, md::layout_left>;
  CHECK_ERROR(rp::to_mdspan<Columns>(tensor), rp::ArgumentError, "row-major");
}

#endif
