// Element types, shapes, tensors, pinned buffers, copies, mdspan and DLPack.

#include <reprise/any_tensor.hpp>
#include <reprise/copy.hpp>
#include <reprise/mdspan.hpp>
#include <reprise/memory.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/tensor.hpp>
#if __has_include(<dlpack/dlpack.h>)
#include <reprise/dlpack.hpp>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <future>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/devices.hpp"
#include "support/executables.hpp"

namespace {

using rp::detail::text;
using rp::test::Floats;
using rp::test::floats;
using rp::test::Gate;
using rp::test::require_device;
using rp::test::Values;

static_assert(std::is_convertible_v<Floats<rp::gpu<0>>, rp::Tensor<const float>>);
static_assert(!std::is_constructible_v<Floats<rp::gpu<>>, rp::Tensor<const float>>);
static_assert(!std::is_convertible_v<Floats<rp::gpu<>>, Floats<rp::gpu<0>>>);
static_assert(!std::is_constructible_v<Floats<rp::gpu<>>, Floats<rp::cpu>>);
static_assert(!rp::Element<char*> && !rp::Element<long double>);
static_assert(rp::dtype_of<const long long> == rp::DType::int64);
static_assert(rp::size_of(rp::DType::complex128) == 16);
static_assert(rp::name_of(rp::dtype_of<rp::bfloat16>) == "bfloat16");

template <class Half>
Half from_bits(unsigned bits) {
  return std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
}

/// Of all finite neighbours, how many pairs round a value at or between them wrongly.
template <class Half>
int misrounded(unsigned largest) {
  int wrong = 0;
  for (unsigned bits = 0; bits < largest; ++bits) {
    const float low = from_bits<Half>(bits);
    const float high = from_bits<Half>(bits + 1);
    const float tie = low + (high - low) / 2;
    const bool right = low < high && Half(low).bits == bits && Half(-low).bits == (bits | 0x8000) &&
                       Half(std::nextafter(tie, low)).bits == bits &&
                       Half(tie).bits == bits + bits % 2 &&
                       Half(std::nextafter(tie, high)).bits == bits + 1;
    wrong += right ? 0 : 1;
  }
  return wrong;
}

template <class Tag, class T>
bool fills(std::int64_t count, T value) {
  return std::ranges::count(rp::full<T, Tag>({count}, value).to_vector(), value) == count;
}

}  // namespace

TEST_CASE("float16 and bfloat16 round to nearest, ties to even", "[tensor]") {
  CHECK(misrounded<rp::float16>(0x7bff) == 0);
  CHECK(misrounded<rp::bfloat16>(0x7f7f) == 0);
  CHECK(rp::float16(1.0F).bits == 0x3c00);
  CHECK(rp::bfloat16(1.0F).bits == 0x3f80);
  CHECK(float{from_bits<rp::float16>(1)} == 0x1p-24F);
  CHECK(float{rp::float16(65519.0F)} == 65504.0F);

  using Limits = std::numeric_limits<float>;
  CHECK(float{rp::float16(65520.0F)} == Limits::infinity());
  CHECK(float{rp::float16(-Limits::infinity())} == -Limits::infinity());
  CHECK(float{rp::bfloat16(Limits::max())} == Limits::infinity());
  const auto barely_nan = std::bit_cast<float>(0x7f800001U);  // truncation would make it infinite
  CHECK(std::isnan(float{rp::float16(barely_nan)}));
  CHECK(std::isnan(float{rp::bfloat16(barely_nan)}));
}

TEST_CASE("complex numbers multiply, and divide without overflow", "[tensor]") {
  using Complex = rp::complex<float>;
  CHECK(Complex(1, 2) * Complex(3, 4) == Complex(-5, 10));
  CHECK(Complex(-5, 10) / Complex(3, 4) == Complex(1, 2));
  CHECK(Complex(0x1p100F, 0) / Complex(0, 0x1p100F) == Complex(0, -1));
  CHECK(Complex(1, 2) + Complex(3) - Complex(0, 1) == Complex(4, 1));
}

TEST_CASE("a shape counts its elements, and refuses impossible sizes", "[tensor]") {
  const rp::Shape shape{2, std::size_t{3}, std::int64_t{1} << 32};
  CHECK(shape.rank() == 3);
  CHECK(shape.count() == std::int64_t{6} << 32);
  CHECK(shape.with(2, 0) == rp::Shape{2, 3, 0});
  CHECK(rp::Shape{}.count() == 1);
  CHECK(rp::Shape{} != rp::Shape{1});
  CHECK(text(rp::Shape{2, 3}, rp::Shape{}) == "[2, 3][]");
  CHECK_ERROR(shape[3], rp::ArgumentError, "no axis 3");
  CHECK_ERROR(rp::Shape(2, -1), rp::ArgumentError, "[2, -1] is not a shape");
  CHECK_ERROR(rp::Shape(0, 1LL << 40, 1LL << 40), rp::ArgumentError, "not a shape");
  CHECK_ERROR(rp::Shape(std::vector<std::int64_t>(9, 1)), rp::ArgumentError, "at most 8 axes");
}

REPRISE_TEST_BOTH("a tensor gives back the values that it was made from", "[tensor]") {
  require_device<TestType>();
  Values values(100'000);
  std::iota(values.begin(), values.end(), 0.0F);
  Values scratch = values;
  const auto tensor = Floats<TestType>::from_host(scratch, {100, 1000});
  std::ranges::fill(scratch, -1.0F);
  CHECK(tensor.shape() == rp::Shape{100, 1000});
  CHECK(tensor.size() == 100'000);
  CHECK(tensor.dtype() == rp::DType::float32);
  CHECK((tensor.to_vector() == values));

  const std::vector bits{true, false, true};
  CHECK(rp::Tensor<bool, TestType>::from_host(bits, {3}).to_vector() == bits);
  CHECK(rp::Tensor<const float, TestType>::from_host({7}, {}).to_vector() == Values{7});
  CHECK_ERROR(Floats<TestType>::from_host({1, 2}, {3}), rp::ArgumentError, "2 values, but shape");
}

REPRISE_TEST_BOTH("zeros, ones and full set every element of each width", "[tensor]") {
  require_device<TestType>();
  CHECK(rp::zeros<float, TestType>({2}).to_vector() == Values{0, 0});
  CHECK(rp::ones<float, TestType>({2}).to_vector() == Values{1, 1});
  CHECK(rp::ones<rp::complex<float>, TestType>({}).to_vector()[0] == rp::complex<float>(1, 0));
  CHECK(fills<TestType>(3, true));
  CHECK(fills<TestType>(1001, std::int8_t{-3}));
  CHECK(fills<TestType>(1001, std::uint16_t{0x1234}));
  CHECK(fills<TestType>(1001, rp::float16(1.5F)));
  CHECK(fills<TestType>(1001, std::int64_t{-1}));
  CHECK(fills<TestType>(1001, std::uint64_t{0x0102030401020304}));
  CHECK(fills<TestType>(1, 0.1));
}

REPRISE_TEST_BOTH("full sets 8- and 16-byte elements at a large size", "[tensor]") {
  require_device<TestType>();
  // Each element is a row of a memset, so this passes any 16-bit or, on a GPU, 24-bit row count.
  const std::int64_t count = (rp::GpuTag<TestType> ? 1 << 24 : 1 << 16) + 3;
  CHECK(fills<TestType>(count, 0.1));
  CHECK(fills<TestType>(count, rp::complex<double>(0.1, -0.3)));
}

REPRISE_TEST_BOTH("copies, slices and reshapes share storage", "[tensor]") {
  require_device<TestType>();
  const auto whole = floats<TestType>({0, 1, 2, 3, 4, 5}).reshape({3, 2});
  const auto rows = whole.slice(1, 3);
  CHECK(rows.shape() == rp::Shape{2, 2});
  CHECK(rows.data() == whole.data() + 2);
  CHECK(whole.as_const().data() == whole.data());
  rp::copy(rows.slice(1, 2).reshape({2}), Values{8, 9});
  CHECK(whole.to_vector() == Values{0, 1, 2, 3, 8, 9});
  CHECK(whole.slice(3, 3).to_vector().empty());

  CHECK_ERROR(whole.slice(2, 4), rp::ArgumentError, "rows 2 to 4 of float32[3, 2]");
  CHECK_ERROR(whole.slice(2, 1), rp::ArgumentError, "rows 2 to 1");
  CHECK_ERROR(whole.slice(-1, 1), rp::ArgumentError, "rows -1 to 1");
  CHECK_ERROR(whole.reshape({5}), rp::ArgumentError, "6 elements, not 5");
}

REPRISE_TEST_BOTH("a tensor with no elements is made, copied and printed", "[tensor]") {
  require_device<TestType>();
  const auto none = rp::ones<float, TestType>({0, 3});
  rp::copy(none, Floats<TestType>::from_host(Values{}, {0, 3}));
  rp::copy(rp::PinnedBuffer<float, TestType>(0), none);
  CHECK(none.to_vector().empty());
  CHECK(text(none) == text("Tensor([], float32[0, 3], ", none.device(), ')'));
}

REPRISE_TEST_BOTH("offsets past 2^31 are right", "[tensor]") {
  require_device<TestType>();
  const std::int64_t far = (std::int64_t{1} << 31) + 8;
  const auto large = rp::empty<std::uint8_t, TestType>({far + 2});  // barely touched
  const std::vector<std::uint8_t> marks{1, 2};
  rp::copy(large.slice(far, far + 2), marks);
  rp::copy(large.slice(8, 10), std::vector<std::uint8_t>{3, 4});
  CHECK(large.slice(far, far + 2).data() - large.data() == far);
  CHECK(large.slice(far, far + 2).to_vector() == marks);
}

TEST_CASE("a tensor with no storage says so", "[tensor]") {
  const Floats<rp::cpu> unset;
  CHECK(text(unset) == "Tensor()");
  CHECK_ERROR(unset.data(), rp::ArgumentError, "no storage");
  CHECK_ERROR(unset.to_vector(), rp::ArgumentError, "no storage");
  CHECK_ERROR(rp::copy(rp::zeros<float, rp::cpu>({0}), unset), rp::ArgumentError, "no storage");
}

REPRISE_TEST_BOTH("a tensor prints nested rows, and only the ends of long ones", "[tensor]") {
  require_device<TestType>();
  const std::string on = text(", ", rp::Device<TestType>(), ')');
  CHECK(text(rp::Tensor<std::int8_t, TestType>::from_host({65, 2, 3, -4}, {2, 2})) ==
        "Tensor([[65, 2], [3, -4]], int8[2, 2]" + on);
  CHECK(text(rp::full<rp::float16, TestType>({}, 0.5F)) == "Tensor(0.5, float16[]" + on);
  CHECK(text(floats<TestType>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9})) ==
        "Tensor([0, 1, 2, 3, ..., 6, 7, 8, 9], float32[10]" + on);
}

REPRISE_TEST_BOTH("a borrowed pointer is used where it lies", "[tensor]") {
  require_device<TestType>();
  const auto owner = floats<TestType>({1, 2, 3});
  rp::copy(Floats<TestType>::borrow(owner.data() + 1, {2}), Values{8, 9});
  CHECK(owner.to_vector() == Values{1, 8, 9});
  CHECK(Floats<TestType>::borrow(nullptr, {0}).size() == 0);
  CHECK_ERROR(Floats<TestType>::borrow(nullptr, {1}), rp::ArgumentError, "null");
  auto* odd = reinterpret_cast<float*>(reinterpret_cast<char*>(owner.data()) + 1);
  CHECK_ERROR(Floats<TestType>::borrow(odd, {1}), rp::ArgumentError, "misaligned");
  if (rp::GpuTag<TestType>) {
    float on_host = 0;
    CHECK_ERROR(Floats<TestType>::borrow(&on_host, {}), rp::ArgumentError, "not GPU memory");
  }
}

REPRISE_TEST_BOTH("data orders a stream after the work that it conflicts with", "[tensor]") {
  require_device<TestType>();
  const auto tensor = rp::zeros<float, TestType>({4});
  const rp::Stream<TestType> first;
  const rp::Stream<TestType> second;
  const auto [first_writes, second_writes] =
      GENERATE(table<bool, bool>({{true, true}, {true, false}, {false, true}}));
  const auto use = [&](const auto& stream, bool writes) {
    return writes ? tensor.data(stream) : tensor.as_const().data(stream);
  };
  use(first, first_writes);
  const Gate gate(first);
  use(second, second_writes);
  CHECK(!second.record_event().query());
}

// Not on a GPU, where two streams may share a queue.
TEST_CASE("readers do not wait for each other", "[tensor]") {
  const auto tensor = rp::ones<float, rp::cpu>({2}).as_const();
  const rp::Stream<rp::cpu> slow;
  static_cast<void>(tensor.data(slow));
  const Gate gate(slow);
  const rp::StreamGuard guard{rp::Stream<rp::cpu>()};
  CHECK(tensor.to_vector() == Values{1, 1});
  CHECK(!slow.query());
}

REPRISE_TEST_BOTH("copy refuses sizes that differ, and overlap", "[tensor]") {
  require_device<TestType>();
  const auto tensor = floats<TestType>({1, 2, 3, 4});
  const rp::PinnedBuffer<float, TestType> three(3);
  CHECK_ERROR(rp::copy(tensor, tensor.reshape({2, 2})), rp::ArgumentError,
              "float32[2, 2] to float32[4]");
  CHECK_ERROR(rp::copy(tensor, three), rp::ArgumentError, "sizes differ");
  CHECK_ERROR(rp::copy(three, tensor), rp::ArgumentError, "sizes differ");
  CHECK_ERROR(rp::copy(tensor, Values{1}), rp::ArgumentError, "1 value to float32[4]");
  CHECK_ERROR(rp::copy(tensor.slice(0, 3), tensor.slice(1, 4)), rp::ArgumentError, "overlapping");
  rp::copy(tensor, tensor);
  rp::copy(tensor.slice(0, 2), tensor.slice(2, 4).as_const());
  CHECK(tensor.to_vector() == Values{3, 4, 3, 4});
}

TEST_CASE("a copy between devices follows the work on its source", "[tensor]") {
  Gate gate(rp::current_stream<rp::cpu>(1));
  const auto source = rp::full<float, rp::cpu>({2}, 5, 1);
  const auto target = rp::zeros<float, rp::cpu>({2}, 2);
  rp::copy(target, source);
  CHECK(source.device().index() == 1);
  CHECK(target.device().index() == 2);
  CHECK(!rp::current_stream<rp::cpu>(2).query());
  gate.open();
  CHECK(target.to_vector() == Values{5, 5});
}

REPRISE_TEST_BOTH("pinned copies do not wait, and span does", "[tensor]") {
  require_device<TestType>();
  const rp::PinnedBuffer<float, TestType> in(3);
  const rp::PinnedBuffer<float, TestType> out(3);
  CHECK(std::ranges::count(in.span(), 0.0F) == 3);
  const auto tensor = rp::empty<float, TestType>({3});
  const rp::Stream<TestType> stream;
  Gate gate(stream);
  rp::copy(tensor, in, stream);
  rp::copy(out, tensor, stream);
  CHECK(!stream.query());
  std::iota(in.data(), in.data() + in.size(), 1.0F);  // nothing has read it yet
  auto result = std::async(std::launch::async, [&] { return out.span(); });
  gate.open();
  CHECK(std::ranges::equal(result.get(), Values{1, 2, 3}));
}

REPRISE_TEST_BOTH("a dropped pinned buffer lives until its copy has run", "[tensor]") {
  require_device<TestType>();
  const auto tensor = rp::empty<float, TestType>({2});
  const rp::Stream<TestType> stream;
  rp::synchronize<TestType>();  // unpinning waits for the device, so leave nothing to unpin
  std::optional<rp::PinnedBuffer<float, TestType>> buffer(std::in_place, 2);
  std::ranges::fill(buffer->span(), 6.0F);
  Gate gate(stream);
  rp::copy(tensor, *buffer, stream);
  buffer.reset();
  CHECK(!stream.query());
  gate.open();
  CHECK(tensor.to_vector() == Values{6, 6});
  stream.synchronize();
}

REPRISE_TEST_BOTH("a copy from a span reads it at once, even a pinned one", "[tensor]") {
  require_device<TestType>();
  const rp::PinnedBuffer<float, TestType> buffer(1 << 18);
  const auto tensor = rp::ones<float, TestType>({buffer.size()});
  const auto values = buffer.span();
  rp::copy(tensor, values);
  values.back() = 9;
  CHECK(tensor.to_vector().back() == 0);
}

REPRISE_TEST_BOTH("an AnyTensor keeps its type, and whether it is const", "[tensor]") {
  require_device<TestType>();
  using Any = rp::AnyTensor<TestType>;
  const auto typed = floats<TestType>({1, 2});
  const Any any = typed;
  CHECK(any.dtype() == rp::DType::float32);
  CHECK(any.shape() == typed.shape());
  CHECK(any.device() == typed.device());
  CHECK(text(any) == text(typed));
  CHECK(any.template as<float>().data() == typed.data());
  CHECK_ERROR(any.template as<int>(), rp::ArgumentError, "float32[2], but was asked for as int32");

  const Any fixed = typed.as_const();
  CHECK((fixed.read_only() && !any.read_only()));
  CHECK(fixed.template as<const float>().to_vector() == Values{1, 2});
  CHECK_ERROR(fixed.template as<float>(), rp::ArgumentError, "const float32");

  const auto bytes = any.to_bytes();
  CHECK(Any::from_bytes(bytes, any.dtype(), {2}).template as<float>().to_vector() == Values{1, 2});
  CHECK_ERROR(Any::from_bytes(bytes, rp::DType::int8, {2}), rp::ArgumentError, "got 8 bytes");
  CHECK(Any::empty(rp::DType::complex128, {3}).to_bytes().size() == 48);
}

namespace {

/// The part of mdspan's interface that we use, since g++ 12 has none. ops_test.cu has a real one.
template <class T, class Index = int, std::size_t Columns = std::dynamic_extent>
struct Matrix {
  using element_type = T;
  using index_type = Index;

  Matrix(T* elements, Index rows, Index columns)
      : first(elements), sizes{rows, columns}, strides{columns, 1} {}

  static constexpr std::size_t rank() { return 2; }
  static constexpr bool is_always_strided() { return true; }
  static constexpr std::size_t static_extent(std::size_t axis) {
    return axis == 0 ? std::dynamic_extent : Columns;
  }
  [[nodiscard]] T* data_handle() const { return first; }
  [[nodiscard]] Index extent(std::size_t axis) const { return sizes[axis]; }
  [[nodiscard]] Index stride(std::size_t axis) const { return strides[axis]; }

  T* first;
  std::array<Index, 2> sizes;
  std::array<Index, 2> strides;
};

}  // namespace

REPRISE_TEST_BOTH("a tensor becomes an mdspan that fits it, and comes back", "[mdspan]") {
  require_device<TestType>();
  const auto tensor = floats<TestType>({0, 1, 2, 3, 4, 5}).reshape({2, 3});
  auto view = rp::to_mdspan<Matrix<const float, int, 3>>(tensor);
  CHECK(view.first == tensor.data());
  CHECK(view.sizes == std::array{2, 3});
  const rp::Tensor<const float, TestType> back = rp::from_mdspan<TestType>(view);
  CHECK(text(back) == text(tensor));

  view.strides = {1, 2};
  CHECK_ERROR(rp::from_mdspan<TestType>(view), rp::ArgumentError, "stride 2 on axis 1, not 1");
  CHECK_ERROR(rp::to_mdspan<Matrix<float>>(tensor.reshape({6})), rp::ArgumentError, "of rank 2");
  CHECK_ERROR((rp::to_mdspan<Matrix<float, int, 2>>(tensor)), rp::ArgumentError, "fixed at 2");
  CHECK_ERROR((rp::to_mdspan<Matrix<float, std::int8_t>>(rp::empty<float, TestType>({20, 20}))),
              rp::ArgumentError, "index type");

  const rp::Stream<TestType> stream;
  const Gate gate(rp::current_stream<TestType>());
  static_cast<void>(rp::to_mdspan<Matrix<float>>(tensor, stream));
  CHECK(!stream.record_event().query());
}

#if __has_include(<dlpack/dlpack.h>)

namespace {

/// Another library's 2 by 2 tensor, which starts one element into its memory.
template <class Tag>
struct Produced {
  Produced() {
    managed.dl_tensor = {memory.data(),
                         {rp::GpuTag<Tag> ? kDLCUDA : kDLCPU, 0},
                         2,
                         {kDLFloat, 32, 1},
                         sizes.data(),
                         strides.data(),
                         sizeof(float)};
    managed.manager_ctx = this;
    managed.deleter = [](auto* self) { ++static_cast<Produced*>(self->manager_ctx)->deletions; };
  }
  Produced(const Produced&) = delete;
  Produced& operator=(const Produced&) = delete;
  ~Produced() { rp::synchronize<Tag>(); }  // so that no deletion is still to come

  auto take() { return rp::from_dlpack<float, Tag>(&managed); }

  Floats<Tag> memory = floats<Tag>({0, 1, 2, 3, 4});
  std::array<std::int64_t, 2> sizes{2, 2};
  std::array<std::int64_t, 2> strides{2, 1};
  DLManagedTensor managed;
  int deletions = 0;
};

template <class T>
std::string dlpack_type() {
  DLManagedTensor* managed = rp::to_dlpack(rp::empty<T, rp::cpu>({0}));
  const DLDataType type = managed->dl_tensor.dtype;
  static_cast<void>(rp::from_dlpack<T, rp::cpu>(managed));
  return text(+type.code, '/', +type.bits, '/', type.lanes);
}

}  // namespace

REPRISE_TEST_BOTH("an exported tensor lives until its deleter is called", "[dlpack]") {
  require_device<TestType>();
  rp::synchronize<TestType>();
  const std::size_t before = rp::memory_allocated<TestType>();
  DLManagedTensor* managed =
      rp::to_dlpack(floats<TestType>({0, 1, 2, 3, 4, 5}).reshape({3, 2}).slice(1, 3));
  const DLTensor& plain = managed->dl_tensor;
  CHECK(plain.device.device_type == (rp::GpuTag<TestType> ? kDLCUDA : kDLCPU));
  CHECK(plain.device.device_id == 0);
  REQUIRE(plain.ndim == 2);
  CHECK(text(plain.shape[0], plain.shape[1], plain.strides[0], plain.strides[1]) == "2221");
  CHECK(plain.byte_offset == 0);
  if (!rp::GpuTag<TestType>) CHECK(*static_cast<float*>(plain.data) == 2);  // with no waiting
  CHECK(rp::memory_allocated<TestType>() > before);
  CHECK(rp::from_dlpack<float, TestType>(managed).to_vector() == Values{2, 3, 4, 5});
  rp::synchronize<TestType>();
  CHECK(rp::memory_allocated<TestType>() == before);
}

TEST_CASE("exporting a GPU tensor makes the consumer's stream wait, not the host", "[dlpack]") {
  require_device();
  const rp::Stream producer;
  const rp::Stream consumer;
  const rp::StreamGuard guard(producer);
  const auto tensor = rp::ones<float>({2});
  const Gate gate(producer);
  DLManagedTensor* managed = rp::to_dlpack(tensor, consumer);
  CHECK(!consumer.record_event().query());
  managed->deleter(managed);
}

TEST_CASE("element types have DLPack's codes", "[dlpack]") {
  CHECK(dlpack_type<std::int16_t>() == "0/16/1");
  CHECK(dlpack_type<std::uint64_t>() == "1/64/1");
  CHECK(dlpack_type<rp::float16>() == "2/16/1");
  CHECK(dlpack_type<rp::bfloat16>() == "4/16/1");
  CHECK(dlpack_type<rp::complex<double>>() == "5/128/1");
  CHECK(dlpack_type<bool>() == "6/8/1");
  CHECK(dlpack_type<rp::float8_e4m3fn>() == "10/8/1");
  CHECK(dlpack_type<rp::float8_e5m2>() == "12/8/1");
  CHECK(dlpack_type<rp::float8_e8m0fnu>() == "14/8/1");
  CHECK(dlpack_type<rp::float4_e2m1fn_x2>() == "17/4/2");
}

TEST_CASE("DLPack's 4-bit floats are taken only in pairs", "[dlpack]") {
  using Pair = rp::float4_e2m1fn_x2;
  DLManagedTensor* managed = rp::to_dlpack(rp::ones<Pair, rp::cpu>({3}));
  CHECK(managed->dl_tensor.shape[0] == 3);
  managed->dl_tensor.dtype.lanes = 1;
  CHECK_ERROR((rp::from_dlpack<Pair, rp::cpu>(managed)), rp::ArgumentError, "4 bits, 2 lanes");
  managed->deleter(managed);
}

REPRISE_TEST_BOTH("an imported tensor is deleted once, after its work", "[dlpack]") {
  require_device<TestType>();
  Produced<TestType> produced;
  Values expected{1, 2, 3, 4};
  SECTION("with strides") {}
  SECTION("with none") { produced.managed.dl_tensor.strides = nullptr; }
  SECTION("with any stride on an axis of one") {
    produced.sizes = {1, 2};
    produced.strides = {77, 1};
    expected = {1, 2};
  }
  auto tensor = produced.take();
  CHECK(tensor.to_vector() == expected);
  Gate gate(rp::current_stream<TestType>());
  tensor = {};
  CHECK(produced.deletions == 0);
  gate.open();
  rp::synchronize<TestType>();
  CHECK(produced.deletions == 1);
}

REPRISE_TEST_BOTH("a DLPack tensor that does not fit is refused, and not deleted", "[dlpack]") {
  require_device<TestType>();
  Produced<TestType> produced;
  const DLTensor sound = produced.managed.dl_tensor;
  const auto refusal = [&](auto spoil) -> std::string {
    spoil(produced.managed.dl_tensor = sound);
    try {
      return text(produced.take());
    } catch (const rp::ArgumentError& error) {
      return error.what();
    }
  };
  std::array<std::int64_t, 2> transposed{1, 2};
  std::array<std::int64_t, 2> negative{2, -2};
  const auto other = rp::GpuTag<TestType> ? kDLCPU : kDLCUDA;
  CHECK_THAT(refusal([](DLTensor& t) { t.dtype.code = kDLInt; }), ContainsSubstring("(code 0,"));
  CHECK_THAT(refusal([](DLTensor& t) { t.dtype.bits = 64; }), ContainsSubstring("64 bits"));
  CHECK_THAT(refusal([](DLTensor& t) { t.dtype.lanes = 4; }), ContainsSubstring("4 lanes"));
  CHECK_THAT(refusal([](DLTensor& t) { t.byte_offset = 2; }), ContainsSubstring("misaligned"));
  CHECK_THAT(refusal([](DLTensor& t) { t.data = nullptr; }), ContainsSubstring("null"));
  CHECK_THAT(refusal([](DLTensor& t) { t.ndim = -1; }), ContainsSubstring("rank -1"));
  CHECK_THAT(refusal([&](DLTensor& t) { t.shape = negative.data(); }),
             ContainsSubstring("not a shape"));
  CHECK_THAT(refusal([&](DLTensor& t) { t.strides = transposed.data(); }),
             ContainsSubstring("row-major"));
  CHECK_THAT(refusal([&](DLTensor& t) { t.device.device_type = other; }),
             ContainsSubstring("cannot reach"));
  if (rp::GpuTag<TestType>) {
    CHECK_THAT(refusal([](DLTensor& t) { t.device.device_id = 99; }), ContainsSubstring("gpu:99"));
  }
  rp::synchronize<TestType>();
  CHECK(produced.deletions == 0);
}

#else
TEST_CASE("tensors go to and from DLPack", "[dlpack]") { REPRISE_SKIP("no dlpack.h"); }
#endif

TEST_CASE("a versioned DLPack tensor carries its version, and whether it is const", "[dlpack]") {
#ifdef DLPACK_MAJOR_VERSION
  auto* managed = rp::to_dlpack<DLManagedTensorVersioned>(floats<rp::cpu>({1, 2}).as_const());
  CHECK(managed->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  CHECK_ERROR((rp::from_dlpack<float, rp::cpu>(managed)), rp::ArgumentError, "read-only");
  ++managed->version.major;
  CHECK_ERROR((rp::from_dlpack<const float, rp::cpu>(managed)), rp::ArgumentError, "version");
  --managed->version.major;
  CHECK(rp::from_dlpack<const float, rp::cpu>(managed).to_vector() == Values{1, 2});
#else
  REPRISE_SKIP("no dlpack.h of version 1.0 or later");
#endif
}
