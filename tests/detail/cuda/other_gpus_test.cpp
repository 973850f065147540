// GPUs and drivers that are not at hand. The answers that they would give are faked.

#include <reprise/copy.hpp>

#include <cstddef>
#include <vector>

#include "support/executables.hpp"

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/kernels.hpp>
#include <reprise/detail/cuda/recording.hpp>

#include <future>
#include <map>
#include <utility>
#endif

namespace other_gpus_test {

using namespace rp::detail;

/// Notes the devices of each copy that CUDA would need to be told are two.
struct Peers : CpuBackend {
  static inline std::vector<int> devices;

  static void copy_between(void* target, int to, const void* source, int from, std::size_t bytes,
                           Stream stream) {
    devices.insert(devices.end(), {to, from});
    copy(target, source, bytes, stream);
  }
};

TEST_CASE("a copy from one device to another names both", "[memory]") {
  const auto on = [](int device) {
    return View<Peers>::allocate({4}, rp::DType::uint8,
                                 *Context<Peers>::of(device).current_stream());
  };
  const View<Peers> source = on(1);
  const Bytes sent(4, std::byte{7});
  source.upload(sent, source.current_stream());
  for (const View<Peers>& target : {on(1), on(2)}) {
    target.copy_from(source, target.current_stream());
    Bytes found(4);
    target.download(found.data(), target.current_stream());
    CHECK(found == sent);
  }
  CHECK(Peers::devices == std::vector{2, 1});
}

#if REPRISE_WITH_CUDA

namespace cu = rp::detail::cuda;

TEST_CASE("an old driver is told its version and the one that is needed", "[device]") {
  const char* needed = CUDART_VERSION >= 13000 ? ".0 or later" : "CUDA 12.8 or later";
  CHECK_ERROR(cu::require_driver(12040), rp::CudaError, "driver is for CUDA 12.4, and");
  CHECK_ERROR(cu::require_driver(12040), rp::CudaError, needed);
  CHECK_ERROR(cu::require_driver(0), rp::CudaError, "driver is missing");
  CHECK(cu::require_driver(CUDART_VERSION) == CUDART_VERSION);
}

TEST_CASE("a node's newer attributes are kept, and one that kernels may update is refused",
          "[capture]") {
  const auto read = [](const std::map<int, int>& answers) {
    return cu::read_launch_attributes([&](int id, CUlaunchAttributeValue& value) {
      if (answers.contains(id)) value.cooperative = answers.at(id);  // the union's first word
      return answers.contains(id);
    });
  };
  CHECK(read({{13, 0}, {17, 0}, {18, 0}}).empty());
  CHECK(read({{17, 2}, {18, 3}}) ==
        std::vector<Attribute>{{"portable_cluster_mode", {2}}, {"shared_memory_mode", {3}}});
  CHECK_ERROR(read({{13, 1}}), rp::CaptureError, "device-updatable");
  CHECK_ERROR(cu::require_set(CUDA_ERROR_INVALID_VALUE, {"shared_memory_mode", {3}}),
              rp::IncompatibleDevice, "update the driver");
}

TEST_CASE("a recorder blames a profiler only if one has CUPTI", "[capture]") {
  const auto advice = cu::Recording::advice_for;
  CHECK_THAT(advice(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED), ContainsSubstring("profiler"));
  CHECK_THAT(advice(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES), ContainsSubstring("profiling allowed"));
  CHECK_THAT(advice(CUPTI_ERROR_NOT_INITIALIZED),
             ContainsSubstring("NOT_INITIALIZED") && !ContainsSubstring("profiler"));
}

/// Replaces one of the driver's functions while it lives.
template <auto Member>
class Faked {
 public:
  using Function = std::remove_reference_t<decltype(cu::driver().*Member)>;
  static inline Function real = nullptr;

  explicit Faked(Function fake) { real = std::exchange(cu::driver().*Member, fake); }
  Faked(const Faked&) = delete;
  Faked& operator=(const Faked&) = delete;
  ~Faked() { cu::driver().*Member = real; }
};

using FakedAttributes = Faked<&cu::Driver::cuDeviceGetAttribute>;

template <CUdevice_attribute Wanted, int Value>
CUresult answer(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = Value;
  return attribute == Wanted ? CUDA_SUCCESS : FakedAttributes::real(value, attribute, device);
}

std::shared_ptr<std::byte> map_some_bytes() {
  return Context<CudaBackend>::of(0).allocator().allocate_like(
      std::array{Range{0x7f00'1234'5600, 520}});
}

TEST_CASE("a GPU with no virtual memory management says so", "[memory]") {
  rp::test::require_device();
  const FakedAttributes fake(answer<CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 0>);
  CHECK_ERROR(map_some_bytes(), rp::IncompatibleDevice, "on a vGPU");
}

TEST_CASE("mappings have the driver's granularity", "[memory]") {
  rp::test::require_device();
  const Faked<&cu::Driver::cuMemGetAllocationGranularity> fake(
      [](std::size_t* bytes, const CUmemAllocationProp*, CUmemAllocationGranularity_flags) {
        *bytes = 8 * rp::test::mebibyte;
        return CUDA_SUCCESS;
      });
  const std::shared_ptr<std::byte> memory = map_some_bytes();
  CHECK(static_cast<std::uint32_t>(address_of(memory.get())) == 0x1234'5600);
  CHECK(CudaBackend::locate(address_of(memory.get())).range.bytes == 8 * rp::test::mebibyte);
}

// ctest runs this alone. After much other work, the driver may ignore the address that is asked
// for.
TEST_CASE("a new process reserves little more than it maps", "[.alone]") {
  rp::test::require_device();
  const std::shared_ptr<std::byte> memory = map_some_bytes();
  std::size_t reserved = 0;
  CUpointer_attribute size = CU_POINTER_ATTRIBUTE_RANGE_SIZE;
  void* place = &reserved;
  REPRISE_DETAIL_DRIVER_CALL(cuPointerGetAttributes, 1, &size, &place, address_of(memory.get()));
  CHECK(reserved == 32 * rp::test::mebibyte);
}

TEST_CASE("an upload waits where the GPU can read ordinary host memory", "[memory]") {
  rp::test::require_device();
  const rp::Stream stream;
  const auto target = rp::zeros<float>({2});
  rp::synchronize();
  const FakedAttributes fake(answer<CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1>);
  rp::test::Gate gate(stream);
  auto uploaded =
      std::async(std::launch::async, [&] { rp::copy(target, std::vector<float>{1, 2}, stream); });
  CHECK(uploaded.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
  gate.open();
  uploaded.get();
  CHECK(target.to_vector() == std::vector<float>{1, 2});
}

#endif

}  // namespace other_gpus_test
