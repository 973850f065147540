// Memory that a graph reaches through pointers held on the device, or through module variables.

#include <reprise/compile.hpp>
#include <reprise/copy.hpp>
#include <reprise/detail/proof/addresses.hpp>
#include <reprise/memory.hpp>
#include <reprise/ops.hpp>
#include <reprise/pinned_buffer.hpp>

#include <optional>

#include "support/functions.hpp"

using namespace rp::test;

namespace {

/// `*table[1] = 2 * *table[0]`.
struct DoubleThrough {
  const std::uint64_t* table;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    reinterpret_cast<float*>(table[1])[i] = 2 * reinterpret_cast<const float*>(table[0])[i];
  }
};
REPRISE_REGISTER_KERNEL("test.double_through", DoubleThrough);

void require_low(const Floats<rp::cpu>& tensor) {
  if (rp::detail::address_of(tensor.data()) >= rp::detail::low_addresses)
    REPRISE_SKIP("no low address is free");
}

}  // namespace

REPRISE_TEST_BOTH("an array of device pointers survives, with what it leads to", "[pointers]") {
  require_saving<TestType>();
  const auto named = floats<TestType>({1, 2});
  const auto unnamed = floats<TestType>({3, 4});
  const auto inner = table_of<TestType>({named.data() + 1, unnamed.data()});
  const auto outer = table_of<TestType>({inner.data() + 1, inner.data()});
  rp::CompileOptions<TestType> options{.weights = {{"named", named}}};
  if (GENERATE(false, true)) options.weights.emplace_back("outer", outer);
  const TemporaryFile file;
  rp::compile<TestType>([&] { return chase(outer, 2, 1); }, options).save(file.path());
  const std::string contents = file.read();

  rp::copy(named, Values{0, 0});
  rp::copy(unnamed, Values{0, 0});
  const auto loaded = rp::Executable<TestType>::load(file.path());
  CHECK_NOTHROW(loaded.verify());
  CHECK(values(loaded()) == Values{3, 2});
  loaded.save(file.path());
  CHECK((file.read() == contents));
  loaded.set_weight("named", floats<TestType>({5, 6}));
  CHECK(values(loaded()) == Values{3, 6});

  const auto wrapped = reloaded(rp::compile<TestType>([&] { return loaded(); }));
  loaded.set_weight("named", floats<TestType>({0, 0}));
  CHECK(values(wrapped()) == Values{3, 6});
}

REPRISE_TEST_BOTH("raw bytes may lead from one region of addresses to another", "[pointers]") {
  require_saving<TestType>();
  const bool table_is_mapped = GENERATE(false, true);
  auto target = floats<TestType>({7});
  if (!table_is_mapped) target = mapped_copy(target, 0x1000'0000);
  auto inner = table_of<TestType>({target.data()});  // no node holds it, so its type is unknown
  if (table_is_mapped) inner = mapped_copy(inner, 0x1000'0000);
  const auto outer = table_of<TestType>({inner.data()});
  const auto loaded = reloaded(rp::compile<TestType>([&] { return chase(outer, 1, 1); }),
                               {.undeclared_memory = true});
  rp::copy(target, Values{0});
  CHECK(values(loaded()) == Values{7});
}

TEST_CASE("a low address that may be two numbers needs its table declared", "[pointers]") {
  const std::uint32_t low_bits = GENERATE(256U, -512U, rp::detail::bits_as<std::uint32_t>(0.5F));
  const auto target = mapped_copy(floats<rp::cpu>({7}), low_bits);
  require_low(target);
  const auto inner = table_of<rp::cpu>({target.data()});
  const auto outer = table_of<rp::cpu>({inner.data()});
  const auto function = [&] { return chase(outer, 1, 1); };
  CHECK_ERROR(rp::compile<rp::cpu>(function).save(TemporaryFile().path()), rp::CaptureError,
              "both as a device address and as two numbers");
  const auto loaded =
      reloaded(rp::compile<rp::cpu>(function, {.weights = {{"inner", inner}, {"target", target}}}));
  rp::copy(target, Values{0});
  CHECK(values(loaded()) == Values{7});
}

TEST_CASE("declared bytes that read as an unaligned low address are data", "[pointers]") {
  const auto target = mapped_copy(floats<rp::cpu>({7, 8}), 0x0404'0400);
  require_low(target);
  const auto bytes = rp::AnyTensor<rp::cpu>(table_of<rp::cpu>({target.data() + 1})).to_bytes();
  const auto labels = rp::AnyTensor<rp::cpu>::from_bytes(bytes, rp::DType::uint8, {8});
  const auto loaded = reloaded(rp::compile<rp::cpu>([] {}, {.weights = {{"labels", labels}}}));
  CHECK(loaded.weights().at("labels").to_bytes() == bytes);
}

TEST_CASE("raw bytes are searched for low words, and those near them or near mappings",
          "[pointers]") {
  using rp::detail::Address;
  constexpr Address base = 0x3000'0000'0000;  // far from both
  const std::vector<Address> expected{0x4'02a0'1000, base + 64, rp::detail::among_new_mappings()};
  std::vector<Address> words = expected;
  words.insert(words.end(), {7, 0x3c00'3c00'3c00});  // a size, and three float16 ones
  std::vector<Address> found;
  rp::detail::for_each_address(std::as_bytes(std::span(words)), base, rp::DType::uint8,
                               [&](std::size_t /*at*/, Address word) { found.push_back(word); });
  CHECK(found == expected);
}

REPRISE_TEST_BOTH("a tensor that only a table leads to is kept alive", "[pointers]") {
  require_device<TestType>();
  std::optional target = floats<TestType>({7});
  const auto table = table_of<TestType>({target->data()});
  const auto executable = rp::compile<TestType>([&] { return chase(table, 1); });
  target.reset();
  const auto sentinel = floats<TestType>({-1});
  CHECK(values(executable()) == Values{7});
}

REPRISE_TEST_BOTH("a pointer stored after loading is followed by the next save", "[pointers]") {
  require_saving<TestType>();
  const auto first = floats<TestType>({1});
  const auto table = table_of<TestType>({first.data()});
  const auto loaded =
      reloaded(rp::compile<TestType>([&] { return chase(table, 1); }, {.state = {{"t", table}}}));
  rp::copy(first, Values{2});  // which lies where the file says that its copy lay
  rp::copy(loaded.state().at("t").template as<std::uint64_t>(), table);
  const auto again = reloaded(loaded);
  rp::copy(first, Values{3});
  CHECK_NOTHROW(again.verify());
  CHECK(values(again()) == Values{2});
}

REPRISE_TEST_BOTH("arguments in a table made on the host are copied, and can be saved",
                  "[pointers]") {
  require_device<TestType>();
  const auto executable = compiled_then_loaded(rp::compile<TestType>(
      [](const Floats<TestType>& x, const Floats<TestType>& plain) {
        const auto out = rp::empty<float, TestType>({2});
        const auto table = table_of<TestType>({x.data(), out.data()});
        rp::for_each_index<TestType>(2, DoubleThrough{table.data()});
        return std::pair(out, out + plain);
      },
      rp::InputInfo<float>{"x", {2}}, rp::InputInfo<float>{"plain", {2}}));
  const rp::Signature& signature = executable.signature();
  CHECK_FALSE(signature.inputs[0].copied_because.empty());
  CHECK(signature.inputs[1].copied_because.empty());
  CHECK_FALSE(signature.outputs[0].copied_because.empty());
  CHECK(signature.outputs[1].copied_because.empty());
  const auto first = executable(floats<TestType>({1, 2}), floats<TestType>({10, 20}));
  const auto second = executable(floats<TestType>({3, 4}), floats<TestType>({0, 1}));
  CHECK(first.template get<float>(0).to_vector() == Values{2, 4});
  CHECK(second.template get<float>(1).to_vector() == Values{6, 9});
  CHECK_NOTHROW(executable.verify());
}

REPRISE_TEST_BOTH("declared bytes that read as an address are refused", "[pointers]") {
  require_saving<TestType>();
  const auto target = floats<TestType>({1});
  const rp::AnyTensor<TestType> table = table_of<TestType>({target.data()});

  const TemporaryFile file;
  file.write("earlier");
  const auto ambiguous =
      rp::compile<TestType>([] {}, {.weights = {{"bytes", table.view(rp::DType::uint8)}}});
  CHECK_ERROR(ambiguous.save(file.path()), rp::CaptureError, "'bytes': it holds what reads as");
  CHECK(file.read() == "earlier");
}

REPRISE_TEST_BOTH("a pointer in a packed struct is refused", "[pointers]") {
  require_saving<TestType>();
  const auto target = floats<TestType>({1});
  const rp::detail::Address address = rp::detail::address_of(target.data());
  if (address < rp::detail::low_addresses) REPRISE_SKIP("tensors have low addresses");
  rp::detail::Bytes packed(9, std::byte{1});
  rp::detail::write_at(packed, 1, address);
  const auto record = rp::AnyTensor<TestType>::from_bytes(packed, rp::DType::uint8, {9});

  rp::CompileOptions<TestType> options{.weights = {{"record", record}}};
  if (GENERATE(false, true)) options.weights.emplace_back("target", target);
  CHECK_ERROR(rp::compile<TestType>([] {}, options).save(TemporaryFile().path()), rp::CaptureError,
              "not aligned, at byte 1");
  const auto data =
      reloaded(rp::compile<TestType>([] {}, {.weights = {{"data", record.view(rp::DType::int8)}}}));
  CHECK(data.weights().at("data").to_bytes() == packed);
}

REPRISE_TEST_BOTH("a stored pointer to pinned memory runs but is not saved", "[pointers]") {
  require_saving<TestType>();
  const rp::PinnedBuffer<float, TestType> pinned(1);
  pinned.span()[0] = 4;
  const auto table = table_of<TestType>({pinned.data()});
  const auto executable =
      rp::compile<TestType>([&] { return chase(table, 1); }, {.weights = {{"table", table}}});
  CHECK(values(executable()) == Values{4});
  CHECK_ERROR(executable.save(TemporaryFile().path()), rp::CaptureError,
              "the weight 'table' points to pinned memory");
}

#if REPRISE_WITH_CUDA
namespace {

// NOLINTBEGIN(*-avoid-c-arrays, *-avoid-non-const-global-variables): module variables
__constant__ float gain = 1;
__device__ const float* far_table = nullptr;
__device__ float near_table[2] = {};
// NOLINTEND(*-avoid-c-arrays, *-avoid-non-const-global-variables)

__global__ void times_gain(float* out, const float* in) { *out = *in * gain; }
__global__ void read_far(float* out) { *out = far_table[1]; }
__global__ void write_near(const float* in) { near_table[1] = *in; }

}  // namespace

TEST_CASE("a module variable may point into memory from cudaMallocAsync", "[pointers]") {
  require_saving<rp::gpu<>>();
  cudaStream_t stream = rp::current_stream().native_handle();
  float* pooled = nullptr;
  REQUIRE(cudaMallocAsync(&pooled, 8, stream) == cudaSuccess);
  const auto table = Floats<rp::gpu<>>::borrow(pooled, {2});
  rp::copy(table, Values{5, 6});
  set_symbol(far_table, pooled);
  const auto loaded = reloaded(rp::compile(
      [] {
        auto out = rp::empty<float>({1});
        rp::launch(read_far, {1, 1}, out);
        return out;
      },
      {.weights = {{"table", table}}}));
  rp::copy(table, Values{0, 0});
  CHECK(values(loaded()) == Values{6});
  set_symbol(far_table, nullptr);
  CHECK(cudaFreeAsync(pooled, stream) == cudaSuccess);
}

TEST_CASE("a module variable that points to a table brings the table", "[pointers]") {
  require_saving<rp::gpu<>>();
  const auto table = floats<rp::gpu<>>({5, 6});
  set_symbol(far_table, table.data());
  const TemporaryFile file;
  rp::compile([] {
    auto out = rp::empty<float>({1});
    rp::launch(read_far, {1, 1}, out);
    return out;
  }).save(file.path());
  rp::copy(table, Values{0, 0});
  set_symbol(far_table, nullptr);

  const std::string contents = file.read();
  const auto loaded = rp::Executable<rp::gpu<>>::load(file.path());
  CHECK(values(loaded()) == Values{6});
  loaded.save(file.path());
  CHECK((file.read() == contents));
}

TEST_CASE("a variable that is reached both by name and by address stays one", "[pointers]") {
  require_saving<rp::gpu<>>();
  void* by_address = nullptr;
  REQUIRE(cudaGetSymbolAddress(&by_address, near_table) == cudaSuccess);
  const auto loaded = reloaded(rp::compile(
      [&](const Floats<rp::gpu<>>& x) {
        const auto square = rp::empty<float>({1});
        auto out = rp::empty<float>({1});
        REQUIRE(cudaMemcpyToSymbolAsync(gain, x.data(), sizeof(float), 0, cudaMemcpyDeviceToDevice,
                                        rp::current_stream().native_handle()) == cudaSuccess);
        rp::launch(times_gain, {1, 1}, square, x);
        rp::launch(write_near, {1, 1}, square);
        rp::launch(times_gain, {1, 1}, out, static_cast<const float*>(by_address) + 1);
        return out;
      },
      rp::InputInfo<float>{"x", {1}}));
  CHECK(values(loaded(floats<rp::gpu<>>({3}))) == Values{27});
  const auto again = reloaded(loaded);
  CHECK(values(again(floats<rp::gpu<>>({2}))) == Values{8});
}
#endif
