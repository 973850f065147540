// A file holds what the function uses or its author declared, and holds data unchanged.

#include <reprise/detail/format/reader.hpp>
#include <reprise/detail/format/writer.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/memory.hpp>

#include <cstring>

#include "support/adopting.hpp"
#include "support/functions.hpp"

using namespace rp::test;

namespace {

/// Stands for private data. All its bytes are 0x5a.
const float secret = rp::detail::bits_as<float>(0x5a5a'5a5aU);

/// Whether the file of an executable has six such bytes in a row, in base64 or in hex.
template <class Tag>
bool saves_secret(const rp::Executable<Tag>& executable, const rp::SaveOptions& options = {}) {
  const TemporaryFile file;
  executable.save(file.path(), options);
  const std::string contents = file.read();
  return contents.find("WlpaWlpa") != std::string::npos ||
         contents.find("5a5a5a5a5a5a") != std::string::npos;
}

/// The executable, loaded from a file that records no origins, as those of release 0.1 do not.
template <class Tag>
rp::Executable<Tag> reloaded_without_origins(const rp::Executable<Tag>& executable) {
  const TemporaryFile file;
  executable.save(file.path(), {.undeclared_memory = true});
  const rp::detail::FileReader reader(file.path());
  rp::detail::Package package = reader.package();
  package.context.reset();
  const auto read = [&](std::size_t buffer, std::uint64_t offset, std::span<std::byte> out) {
    rp::detail::Bytes all(package.buffers[buffer].bytes());
    for (const auto& chunk : reader.chunks(buffer)) {
      if (chunk.crc32c)
        reader.read(buffer, chunk, std::span(all).subspan(chunk.offset, chunk.bytes));
    }
    std::memcpy(out.data(), &all[offset], out.size());
  };
  const TemporaryFile old;
  rp::detail::write_file(old.path(), package, read);
  return rp::Executable<Tag>::load(old.path());
}

struct Padded {
  char flag;
  float* out;
  char other_flag;
  const float* in;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = flag == other_flag ? in[i] : 0;
  }
};
REPRISE_REGISTER_KERNEL("test.padded", Padded);

/// The sum of the floats at two places, given as a pointer and a distance.
struct AddAtDistance {
  float* out;
  const float* first;
  std::int64_t distance;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const {
    out[i] = first[i] + first[i + distance];
  }
};
REPRISE_REGISTER_KERNEL("test.add_at_distance", AddAtDistance);

}  // namespace

REPRISE_TEST_BOTH("an undeclared allocation is saved only on request", "[disclosure]") {
  require_saving<TestType>();
  const auto block = foreign_floats<TestType>(Values(4096, secret));
  const auto weight = block.slice(64, 66);
  rp::copy(weight, Values{10, 20});
  const float* const raw = weight.data();
  const auto add = [&](const Floats<TestType>& x) { return plus_raw(x, raw); };

  const auto undeclared = unary<TestType>(add);
  CHECK_ERROR(saves_secret(undeclared), rp::CaptureError, "Accumulate");
  CHECK_ERROR(saves_secret(undeclared), rp::CaptureError, "16384 bytes");
  CHECK(saves_secret(undeclared, {.undeclared_memory = true}));
  CHECK_ERROR(saves_secret(unary<TestType>([&](const auto& x) { return undeclared(x); })),
              rp::CaptureError, "not declared");

  const auto declared = unary<TestType>(add, {.weights = {{"w", weight}}});
  CHECK_FALSE(saves_secret(declared));
  CHECK(values(reloaded(declared)(floats<TestType>({1, 2}))) == Values{11, 22});
}

REPRISE_TEST_BOTH("one row of a table is saved without the others", "[disclosure]") {
  require_saving<TestType>();
  const auto table = rp::full<float, TestType>({256}, secret);
  const auto row = table.slice(64, 66);
  rp::copy(row, Values{10, 20});
  rp::CompileOptions<TestType> options;
  if (GENERATE(false, true)) options.weights.emplace_back("row", row);
  const auto add = unary<TestType>([&](const auto& x) { return x + row; }, options);
  CHECK_FALSE(saves_secret(add));
  CHECK_FALSE(saves_secret(unary<TestType>([&](const auto& x) { return add(x); })));
  CHECK(values(reloaded(add)(floats<TestType>({1, 2}))) == Values{11, 22});
}

REPRISE_TEST_BOTH("a pointer that was taken from a slice does not bring the whole tensor",
                  "[disclosure]") {
  require_saving<TestType>();
  const auto whole = rp::full<float, TestType>({256}, secret);
  const std::int64_t first = GENERATE(0, 64);
  if (GENERATE(false, true)) static_cast<void>(whole.data());
  const float* const row = whole.slice(first, first + 2).data();
  const auto table = table_of<TestType>({row});
  CHECK_ERROR(
      saves_secret(unary<TestType>([&](const Floats<TestType>& x) { return plus_raw(x, row); })),
      rp::CaptureError, "not declared");
  CHECK_ERROR(saves_secret(rp::compile<TestType>([&] { return chase(table, 1); },
                                                 {.weights = {{"table", table}}})),
              rp::CaptureError, "not declared");
}

REPRISE_TEST_BOTH("the caller's sample is saved only on request", "[disclosure]") {
  require_saving<TestType>();
  const auto same = [](const auto& x) { return x + 0; };
  const auto given = rp::compile<TestType>(
      same, rp::InputInfo<float>{"x", {8}}.sample(rp::full<float, TestType>({8}, secret)));
  CHECK_FALSE(saves_secret(given));
  CHECK(saves_secret(given, {.given_sample = true}));
  CHECK_NOTHROW(reloaded(given).verify());

  const auto ids = rp::full<std::int32_t, TestType>({8}, 0x5a5a'5a5a);
  const auto integers =
      rp::compile<TestType>(same, rp::InputInfo<std::int32_t>{"ids", {8}}.sample(ids));
  CHECK_ERROR(saves_secret(integers), rp::CaptureError, "the sample of 'ids'");
  CHECK_FALSE(saves_secret(integers, {.sample = false}));
  CHECK(saves_secret(integers, {.given_sample = true}));
}

REPRISE_TEST_BOTH("no input of an adopted graph is saved, from before or from a call",
                  "[disclosure]") {
  require_saving<TestType>();

  const auto in = foreign_floats<TestType>(Values(8, secret));
  const auto out = foreign_floats<TestType>(Values(8, secret));
  const bool writes_input = GENERATE(false, true);
  float* const from = in.data();
  float* const to = out.data();
  const auto work = [&] {
    Backend<TestType>::copy(to, from, 32, rp::current_stream<TestType>().native_handle());
    if (writes_input) rp::for_each_index<TestType>(8, Accumulate{from, to});
  };
  rp::AdoptOptions<TestType> options;
  if (writes_input) options.scratch.emplace_back(in);
  const auto adopted = adopt_work<TestType>(work, {{"in", in}}, {{"out", out}}, options);
  CHECK(adopted.signature().inputs[0].copied_because.empty() != writes_input);
  CHECK(values(adopted(rp::full<float, TestType>({8}, secret))) == Values(8, secret));
  CHECK_FALSE(saves_secret(adopted));
  CHECK_FALSE(saves_secret(adopted, {.sample = false}));
  CHECK(saves_secret(adopted, {.given_sample = true}));
  CHECK(values(reloaded(adopted)(rp::ones<float, TestType>({8}))) == Values(8, 1));
}

REPRISE_TEST_BOTH("a file of release 0.1 is saved again with no input that a call left in it",
                  "[disclosure]") {
  require_saving<TestType>();
  const auto workspace = foreign_floats<TestType>(Values(8, GENERATE(0.0F, 1.0F)));
  float* const raw = workspace.data();
  const auto old = reloaded_without_origins(rp::compile<TestType>(
      [&](const Floats<TestType>& x) {
        Backend<TestType>::copy(raw, x.data(), 32, rp::current_stream<TestType>().native_handle());
      },
      rp::InputInfo<float>{"x", {8}}));
  CHECK_FALSE(saves_secret(old));

  const auto input = rp::full<float, TestType>({8}, secret);
  old(input);
  CHECK_ERROR(saves_secret(old), rp::CaptureError, "a file of release 0.1 leads to");
  CHECK_ERROR(saves_secret(old.clone()), rp::CaptureError, "not declared");
  CHECK_ERROR(saves_secret(rp::compile<TestType>([&](const auto& x) { old(x); },
                                                 rp::InputInfo<float>{"x", {8}})),
              rp::CaptureError, "not declared");
  CHECK(saves_secret(old, {.undeclared_memory = true}));
}

REPRISE_TEST_BOTH("state that was never written is saved as zeros", "[disclosure]") {
  require_saving<TestType>();
  const void* const freed = rp::full<float, TestType>({49'152}, secret).data();
  const auto cache = rp::empty<float, TestType>({49'152});
  REQUIRE(rp::detail::Inside::of(cache).data == freed);
  CHECK_FALSE(saves_secret(unary<TestType>([&](const auto& x) { rp::copy(cache.slice(0, 2), x); },
                                           {.state = {{"cache", cache}}})));
}

REPRISE_TEST_BOTH("a functor's padding is saved as zeros", "[disclosure]") {
  require_saving<TestType>();
#if !__has_builtin(__builtin_clear_padding)
  REPRISE_SKIP("this compiler cannot tell padding from data");
#endif
  const auto copy = unary<TestType>([](const Floats<TestType>& x) {
    auto out = rp::empty<float, TestType>({2});
    Padded functor{};
    std::memset(&functor, 0x5a, sizeof functor);
    functor.flag = functor.other_flag = 1;
    functor.out = out.data();
    functor.in = x.data();
    rp::for_each_index<TestType>(2, functor);
    return out;
  });
  const auto plan = rp::detail::Inside::of(copy).engine->plan(0);
  CHECK(std::ranges::search_n(plan.graph.nodes.at(0).params, 4, std::byte{0x5a}).empty());
  CHECK(values(reloaded(copy)(floats<TestType>({1, 2}))) == Values{1, 2});
}

REPRISE_TEST_BOTH("integers that read as another file's addresses stay as they are",
                  "[disclosure]") {
  require_saving<TestType>();
  using Longs = rp::Tensor<std::int64_t, TestType>;
  const auto theirs = rp::full<float, TestType>({64}, secret);
  const auto other = reloaded(rp::compile<TestType>([] {}, {.weights = {{"theirs", theirs}}}));
  const auto address = static_cast<std::int64_t>(
      rp::detail::address_of(other.weights().at("theirs").template as<const float>().data()));
  const std::vector<std::int64_t> numbers{15'837'691'904, address, address + 8};
  const auto offsets = Longs::from_host(numbers, {3});
  const auto executable =
      rp::compile<TestType>([&] { return offsets + 0; }, {.weights = {{"offsets", offsets}}});
  CHECK_FALSE(saves_secret(executable));
  CHECK(rp::as<std::int64_t>(reloaded(executable)()).to_vector() == numbers);
}

REPRISE_TEST_BOTH("pointers in a tensor of integers are refused until they are declared",
                  "[disclosure]") {
  require_saving<TestType>();
  const auto target = floats<TestType>({7});
  const rp::AnyTensor<TestType> table = table_of<TestType>({target.data()});
  const rp::DType dtype = GENERATE(rp::DType::int64, rp::DType::int32);
  const auto integers = table.view(dtype);
  const auto with = [&](const rp::AnyTensor<TestType>& declared) {
    const void* const raw = table.template as<std::uint64_t>().data();
    return rp::compile<TestType>(
        [&] {
          auto out = rp::empty<float, TestType>({1});
          rp::for_each_index<TestType>(1, Chase{out.data(), raw});
          return out;
        },
        {.weights = {{"table", declared}, {"target", target}}});
  };
  CHECK_ERROR(saves_secret(with(integers)), rp::CaptureError,
              "as uint64 if it holds pointers, and as int8 if it is data");
  const auto loaded = reloaded(with(table));
  rp::copy(target, Values{0});
  CHECK(values(loaded()) == Values{7});

  const auto data = reloaded(rp::compile<TestType>(
      [] {}, {.weights = {{"data", table.view(rp::DType::int8)}, {"target", target}}}));
  CHECK(data.weights().at("data").to_bytes() == table.to_bytes());
}

REPRISE_TEST_BOTH("the distance between two weights survives loading", "[disclosure][capture]") {
  require_device<TestType>();
  const auto first = floats<TestType>({4});
  const auto between = rp::full<float, TestType>({GENERATE(1, 1 << 20)}, 0);
  const auto second = rp::full<float, TestType>(between.shape(), 5);
  const auto bytes = static_cast<std::int64_t>(rp::detail::address_of(second.data()) -
                                               rp::detail::address_of(first.data()));
  const auto sum = compiled_then_loaded(rp::compile<TestType>(
      [&] {
        auto out = rp::empty<float, TestType>({1});

        rp::for_each_index<TestType>(1, AddAtDistance{out.data(), first.data(), bytes / 4});
        return out;
      },
      {.weights = {{"first", first}, {"second", second}}}));
  CHECK(values(sum()) == Values{9});
}

#if REPRISE_WITH_CUDA
namespace {

// NOLINTBEGIN(*-avoid-c-arrays, *-avoid-non-const-global-variables): module variables
__constant__ float public_gain = 1;
__constant__ float private_key[16];
__device__ char built_in_key[] = "ZZZZZZZZZZZZZZZZ";
__device__ float default_table[2] = {1, 2};
__device__ float* current_table = default_table;
// NOLINTEND(*-avoid-c-arrays, *-avoid-non-const-global-variables)

__global__ void apply_gain(float* out, const float* in) {
  out[threadIdx.x] = in[threadIdx.x] * public_gain;
}
__global__ void apply_key(float* out) { out[threadIdx.x] = private_key[threadIdx.x % 16]; }
__global__ void apply_built_in_key(char* out) { out[threadIdx.x] ^= built_in_key[threadIdx.x]; }
__global__ void read_current_table(float* out) { out[threadIdx.x] = current_table[threadIdx.x]; }

__global__ void note_numbers(std::int32_t* out, std::int32_t seed, std::int32_t layer) {
  out[0] = seed;
  out[1] = layer;
}

}  // namespace

TEST_CASE("a constant is saved only with a kernel that reads it", "[disclosure]") {
  require_saving<Gpu>();
  const Values key(16, secret);
  REQUIRE(cudaMemcpyToSymbol(private_key, key.data(), sizeof private_key) == cudaSuccess);
  set_symbol(public_gain, 3);
  const auto gain = unary<Gpu>([](const Floats<Gpu>& x) {
    auto out = rp::empty<float>({2});
    rp::launch(apply_gain, {1, 2}, out, x);
    return out;
  });
  CHECK_FALSE(saves_secret(gain));
  CHECK(values(reloaded(gain)(floats<Gpu>({1, 2}))) == Values{3, 6});
  const auto keyed = reloaded(rp::compile([] {
    auto out = rp::empty<float>({16});
    rp::launch(apply_key, {1, 16}, out);
    return out;
  }));
  CHECK(values(keyed()) == key);
}

TEST_CASE("a variable's initial value is saved only with a kernel that reaches it",
          "[disclosure]") {
  require_saving<Gpu>();
  const auto run = [](auto kernel) {
    return rp::compile([kernel] {
      auto out = rp::zeros<std::int8_t>({16});
      rp::launch(kernel, {1, 16}, reinterpret_cast<char*>(out.data()));
      return out;
    });
  };
  const auto keyed = run(apply_built_in_key);
  CHECK(saves_secret(keyed));
  CHECK(rp::as<std::int8_t>(reloaded(keyed)()).to_vector() == std::vector<std::int8_t>(16, 'Z'));
  CHECK_FALSE(saves_secret(unary<Gpu>([](const Floats<Gpu>& x) { return x + x; })));
}

TEST_CASE("a variable's pointer is saved as the host has set it", "[disclosure]") {
  require_saving<Gpu>();
  const auto read = [] {
    auto out = rp::empty<float>({2});
    rp::launch(read_current_table, {1, 2}, out);
    return out;
  };
  CHECK(values(reloaded(rp::compile(read))()) == Values{1, 2});
  const auto table = floats<Gpu>({5, 6});
  set_symbol(current_table, table.data());
  const auto loaded = reloaded(rp::compile(read, {.weights = {{"table", table}}}));
  set_symbol(current_table, nullptr);
  rp::copy(table, Values{0, 0});
  CHECK(values(loaded()) == Values{5, 6});
}

TEST_CASE("two integer parameters that read as an address stay as they are", "[disclosure]") {
  require_saving<Gpu>();
  const auto weight = mapped_copy(floats<Gpu>({1}), 0x1000);
  const rp::detail::Address address = rp::detail::address_of(weight.data());
  const std::vector numbers{static_cast<std::int32_t>(address),
                            static_cast<std::int32_t>(address >> 32)};
  const auto loaded = reloaded(rp::compile(
      [&] {
        auto out = rp::empty<std::int32_t>({2});
        rp::launch(note_numbers, {1, 1}, out, numbers[0], numbers[1]);
        return out;
      },
      {.weights = {{"weight", weight}}}));
  CHECK(rp::as<std::int32_t>(loaded()).to_vector() == numbers);
}
#endif
