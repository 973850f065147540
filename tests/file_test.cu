#include <reprise/compile.hpp>
#include <reprise/detail/runtime/engine.hpp>
#include <reprise/ops.hpp>

#include <filesystem>

#include "support/functions.hpp"
#include "support/namesake.hpp"

using namespace rp::test;

namespace {

template <class Tag>
rp::Executable<Tag> make_weighted() {
  const auto weight = floats<Tag>({2, 3});
  return rp::compile<Tag>([&](const auto& x) { return x * weight; },
                          rp::InputInfo<float>{"x", {2}});
}

struct Unregistered {
  float* out;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { out[i] = 1; }
};

/// Two 32-bit numbers that together read as an address in the weight.
struct Lookalike {
  std::uint32_t* out;
  const float* weight;
  std::uint32_t scalar;
  std::uint32_t padding;
  REPRISE_HOST_DEVICE void operator()(std::int64_t /*i*/) const {
    *out = *weight == 1 ? scalar : 0;
  }
};
REPRISE_REGISTER_KERNEL("test.lookalike", Lookalike);

}  // namespace

REPRISE_TEST_BOTH("a loaded executable needs its file no more, and saves the same one", "[file]") {
  require_saving<TestType>();
  const TemporaryFile file;
  const auto original = make_weighted<TestType>();
  original.save(file.path());
  const std::string contents = file.read();
  const auto loaded = rp::Executable<TestType>::load(file.path());
  file.write("gone");
  CHECK(loaded.signature() == original.signature());
  CHECK(values(loaded(floats<TestType>({1, 2}))) == Values{2, 6});
  loaded.save(file.path());
  CHECK((file.read() == contents));

  const auto nested = file.path().parent_path() / "new" / "folders" / "é x.json";
  loaded.save(nested);
  CHECK(std::filesystem::file_size(nested) == contents.size());
}

REPRISE_TEST_BOTH("a damaged file is a FormatError", "[file]") {
  require_saving<TestType>();
  const TemporaryFile file;
  make_weighted<TestType>().save(file.path());
  std::string contents = file.read();
  file.write(contents.substr(0, contents.size() / 2));
  CHECK_THROWS_AS(rp::Executable<TestType>::load(file.path()), rp::FormatError);
  file.write(contents.replace(contents.find("\"x\""), 3, "\"y\""));
  CHECK_ERROR(rp::Executable<TestType>::load(file.path()), rp::FormatError, "checksum");
}

REPRISE_TEST_BOTH("a scalar that reads as a weight's address survives loading", "[file]") {
  require_saving<TestType>();
  const auto weight = floats<TestType>({1, 2});
  const auto address = reinterpret_cast<std::uint64_t>(weight.data() + 1);
  const auto low = static_cast<std::uint32_t>(address);
  const auto loaded = reloaded(rp::compile<TestType>([&] {
    auto out = rp::empty<std::uint32_t, TestType>({});
    rp::for_each_index<TestType>(
        1, Lookalike{out.data(), weight.data(), low, static_cast<std::uint32_t>(address >> 32)});
    return out;
  }));
  CHECK(rp::as<std::uint32_t>(loaded()).to_vector()[0] == low);
}

REPRISE_TEST_BOTH("large weights, and weights that overlap, load whole", "[file]") {
  require_saving<TestType>();
  constexpr std::int64_t count = (1 << 20) + 3;
  const auto big = rp::uniform<float, TestType>({count});
  const auto tail = big.slice(count - 2, count);
  const auto loaded = reloaded(
      rp::compile<TestType>([&] { return tail + 0; }, {.weights = {{"big", big}, {"tail", tail}}}));
  CHECK((loaded.weights().at("big").template as<const float>().to_vector() == big.to_vector()));
  CHECK(values(loaded()) == tail.to_vector());
}

TEST_CASE("a cpu kernel needs a name to be saved, but not to run", "[file]") {
  const auto executable = rp::compile<rp::cpu>([] {
    auto out = rp::empty<float, rp::cpu>({1});
    rp::for_each_index<rp::cpu>(1, Unregistered{out.data()});
    return out;
  });
  CHECK(values(executable()) == Values{1});
  CHECK_ERROR(executable.save(TemporaryFile().path()), rp::CaptureError, "REPRISE_REGISTER_KERNEL");
}

TEST_CASE("a file loads on the device that is asked for", "[file]") {
  const TemporaryFile file;
  make_weighted<rp::cpu>().save(file.path());
  const auto loaded = rp::Executable<rp::cpu>::load(file.path(), {.device = 2});
  const Floats<rp::cpu> result = loaded(rp::ones<float, rp::cpu>({2}, 2));
  CHECK(result.device().index() == 2);
  CHECK(result.to_vector() == Values{2, 3});
  CHECK(rp::current_device<rp::cpu>().index() == 0);
  CHECK(rp::Executable<rp::cpu>::load(file.path(), {.device = loaded.device()}).device() ==
        loaded.device());
  CHECK_ERROR(rp::Executable<rp::cpu>::load(file.path(), {.device = cpu_devices}),
              rp::ArgumentError, "device count");
}

TEST_CASE("a file for one kind of device is refused on the other", "[file]") {
  require_saving<rp::gpu<>>();
  const TemporaryFile file;
  make_weighted<rp::cpu>().save(file.path());
  CHECK_ERROR(rp::Executable<rp::gpu<>>::load(file.path()), rp::IncompatibleDevice,
              "saved for cpu");
  make_weighted<rp::gpu<>>().save(file.path());
  CHECK_ERROR(rp::Executable<rp::cpu>::load(file.path()), rp::IncompatibleDevice, "saved for sm_");
}

#if REPRISE_WITH_CUDA
namespace {

struct Three {
  float a, b, c;
};

__global__ void mixed(char c, short s, Three three, double d, float* out) {
  out[0] = c;
  out[1] = s;
  out[2] = three.a + three.b + three.c;
  out[3] = static_cast<float>(d);
}

/// With the pointer, the most that a kernel can take.
struct Huge {
  float values[(32764 - 8) / 4];  // NOLINT(*-avoid-c-arrays): read in device code
};

__global__ void last_of(float* out, const __grid_constant__ Huge huge) {
  *out = huge.values[sizeof huge / 4 - 1];
}

__constant__ float factor = 1;

__global__ void times_factor(float* out, const float* in) { *out = *in * factor; }

__global__ void through_shared(float* out, const float* in, int last) {
  extern __shared__ float shared[];  // NOLINT(*-avoid-c-arrays)
  static_cast<volatile float*>(shared)[last] = *in;
  *out = static_cast<volatile float*>(shared)[last];
}

/// Two modules built at run time, with different kernels under one name.
cudaKernel_t kernel_that_stores(int value) {
  const std::string ptx =
      ".version 7.8\n.target sm_75\n.address_size 64\n"
      ".visible .entry namesake(.param .u64 out) { .reg .u64 p; ld.param.u64 p, [out]; "
      "st.u32 [p], " +
      std::to_string(value) + "; ret; }";
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  REQUIRE(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0) ==
          cudaSuccess);
  REQUIRE(cudaLibraryGetKernel(&kernel, library, "namesake") == cudaSuccess);
  return kernel;
}

}  // namespace

// An unnamed namespace would put this file's name into the kernel's.
static __global__ void namesake(int* out) { *out = 11; }

TEST_CASE("odd and huge parameters, constants and large shared memory survive", "[file]") {
  require_saving<Gpu>();
  const auto set_factor = [](float value) {
    REQUIRE(cudaMemcpyToSymbol(factor, &value, sizeof value) == cudaSuccess);
    rp::synchronize();
  };
  set_factor(3);
  Huge huge{};
  huge.values[sizeof huge / 4 - 1] = 9;
  const auto loaded = reloaded(rp::compile(
      [&](const Floats<Gpu>& x) {
        auto out = rp::empty<float>({7});
        rp::launch(mixed, {1, 1}, 'a', short{-300}, Three{1, 2, 4}, 0.5, out);
        rp::launch(last_of, {1, 1}, out.slice(4, 5), huge);
        rp::launch(times_factor, {1, 1}, out.slice(5, 6), x);
        rp::launch(through_shared, {1, 1, 60'000}, out.slice(6, 7), x, 14'999);
        return out;
      },
      rp::InputInfo<float>{"x", {1}}));
  set_factor(1);
  CHECK(values(loaded(floats<Gpu>({2}))) == Values{97, -300, 7, 0.5, 9, 6, 2});
}

TEST_CASE("a file holds only the kernels that it uses", "[file]") {
  require_saving<Gpu>();
  const auto loaded = reloaded(make_weighted<Gpu>());
  const auto& kernels = rp::detail::Inside::of(loaded).engine->bindings().kernels;
  const rp::detail::Code code = rp::detail::cuda::Graphs::save_code(kernels).code;
  REQUIRE(code.modules.size() == 1);
  CHECK(rp::detail::cubin_has_kernel(*code.modules[0].image, code.kernels[0].name));
  CHECK(code.modules[0].image->size() < 30'000);  // of this file's hundreds of kilobytes
}

TEST_CASE("two static kernels of one name stay two kernels", "[file]") {
  require_saving<Gpu>();
  const auto loaded = reloaded(rp::compile([] {
    auto out = rp::empty<std::int32_t>({2});
    rp::launch(namesake, {1, 1}, out.slice(0, 1));
    rp::launch(other_namesake(), {1, 1}, out.slice(1, 2));
    return out;
  }));
  const auto& kernels = rp::detail::Inside::of(loaded).engine->bindings().kernels;
  REQUIRE(kernels.size() == 2);
  CHECK(rp::detail::cuda::Graphs::kernel_name(kernels[0]) ==
        rp::detail::cuda::Graphs::kernel_name(kernels[1]));
  CHECK(rp::as<std::int32_t>(loaded()).to_vector() == std::vector{11, 22});
}

TEST_CASE("two kernels built at run time under one name stay two kernels", "[file]") {
  require_saving<Gpu>();
  const std::array kernels{kernel_that_stores(11), kernel_that_stores(22)};
  const auto loaded = reloaded(rp::compile([&] {
    auto out = rp::empty<std::int32_t>({2});
    std::int32_t* next = out.data();
    for (cudaKernel_t kernel : kernels) {
      void* argument = static_cast<void*>(&next);
      REQUIRE(cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, &argument, 0,
                               rp::current_stream().native_handle()) == cudaSuccess);
      ++next;
    }
    return out;
  }));
  CHECK(rp::as<std::int32_t>(loaded()).to_vector() == std::vector{11, 22});
}

TEST_CASE("managed memory runs but is not saved", "[file]") {
  require_saving<Gpu>();
  float* managed = nullptr;
  REQUIRE(cudaMallocManaged(&managed, sizeof(float)) == cudaSuccess);
  const std::unique_ptr<float, decltype(&cudaFree)> owner(managed, cudaFree);
  *managed = 5;
  const auto executable = rp::compile([&] {
    auto out = rp::empty<float>({1});
    rp::launch(times_factor, {1, 1}, out, managed);
    return out;
  });
  CHECK_ERROR(executable.save(TemporaryFile().path()), rp::CaptureError, "times_factor");
  CHECK_ERROR(executable.save(TemporaryFile().path()), rp::CaptureError, "managed memory");
  CHECK(values(executable()) == Values{5});
}

TEST_CASE("while a texture object lives, save must be told that none is used", "[file]") {
  require_saving<Gpu>();
  const auto executable = make_weighted<Gpu>();
  const auto texels = rp::zeros<float>({256});
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear.devPtr = texels.data();
  resource.res.linear.desc = cudaCreateChannelDesc<float>();
  resource.res.linear.sizeInBytes = 1024;
  const cudaTextureDesc description{};
  cudaTextureObject_t texture = 0;
  REQUIRE(cudaCreateTextureObject(&texture, &resource, &description, nullptr) == cudaSuccess);
  CHECK_ERROR(executable.save(TemporaryFile().path()), rp::CaptureError, "uses_no_textures");
  CHECK_NOTHROW(executable.save(TemporaryFile().path(), {.uses_no_textures = true}));
  REQUIRE(cudaDestroyTextureObject(texture) == cudaSuccess);
  CHECK_NOTHROW(executable.save(TemporaryFile().path()));
}
#endif
