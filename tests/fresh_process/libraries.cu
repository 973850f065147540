// Saves work that other libraries' kernels do, with new inputs and the eager results for them.
// The loading program knows nothing of these workloads but their signatures.

#include <reprise/ops.hpp>
#include <reprise/recorder.hpp>

#include <cub/device/device_radix_sort.cuh>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nvrtc.h>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>

#include <array>
#include <map>
#include <memory>
#include <stdexcept>

#include "unary.hpp"

namespace fresh {
namespace {

/// `table[i] = first + i * stride`.
struct Strided {
  const float** table;
  const float* first;
  std::int64_t stride;
  REPRISE_HOST_DEVICE void operator()(std::int64_t i) const { table[i] = first + i * stride; }
};

/// Gives Thrust its temporary memory from tensors.
struct TensorAllocator {
  using value_type = char;
  char* allocate(std::ptrdiff_t bytes) {
    return reinterpret_cast<char*>(held.emplace_back(rp::empty<std::uint8_t>({bytes})).data());
  }
  void deallocate(char* /*pointer*/, std::size_t /*bytes*/) {}
  std::vector<rp::Tensor<std::uint8_t>> held;
};

struct Larger {
  __host__ __device__ float operator()(float a, float b) const { return a < b ? b : a; }
};

/// Throws unless `compile` refuses a function, with `part` in its message.
template <class Function>
void require_refused(const Function& function, const rp::Shape& shape, std::string_view part) {
  std::string message = "it was accepted";
  try {
    static_cast<void>(rp::compile(function, rp::InputInfo<float>("x", shape)));
  } catch (const rp::CaptureError& error) {
    message = error.what();
  }
  std::cout << message << '\n';
  if (message.find(part) == std::string::npos)
    throw std::runtime_error("expected: " + std::string(part));
}

class Libraries : UnarySaver {
 public:
  using UnarySaver::UnarySaver;

  void run(std::string workload) {
    constexpr std::string_view looped = "looped_";
    is_looped = workload.starts_with(looped);
    if (is_looped) workload.erase(0, looped.size());
    if (workload == "fft_smooth") return fft({1000}, 3);
    if (workload == "fft_prime") return fft({10007}, 1);
    if (workload == "fft_planar") return fft({120, 350}, 1);
    if (workload == "sort") return sort();
    if (workload == "batched") return batched(false);
    if (workload == "batched_from_host") return batched(true);
    if (workload == "nvrtc") return nvrtc();
    if (workload == "thrust") return scan();
    if (workload == "cusolver") return cholesky();
    if (workload == "cusparse") return sparse_product();
    if (workload == "handle_per_stream") return handle_per_stream();
    if (workload == "refusals") return refusals();
    throw std::invalid_argument("no workload named " + workload);
  }

 private:
  void fft(std::vector<int> sizes, int batch) const {
    cufftHandle plan = 0;
    check(cufftPlanMany(&plan, static_cast<int>(sizes.size()), sizes.data(), nullptr, 1, 0, nullptr,
                        1, 0, CUFFT_C2C, batch),
          "cufftPlanMany");
    const auto transform = [&](const Floats& x) {
      Floats spectrum = rp::empty<float>(x.shape());
      check(cufftSetStream(plan, stream()), "cufftSetStream");
      check(cufftExecC2C(plan, reinterpret_cast<cufftComplex*>(x.data()),
                         reinterpret_cast<cufftComplex*>(spectrum.data()), CUFFT_FORWARD),
            "cufftExecC2C");
      return spectrum;
    };
    save(transform, {sizes.size() == 2 ? sizes[0] : batch, sizes.back(), 2});
    check(cufftDestroy(plan), "cufftDestroy");
  }

  void sort() const {
    constexpr int count = 100'003;
    const auto sorted = [](const Floats& keys) {
      Floats out = rp::empty<float>({count});
      std::size_t bytes = 0;
      const auto call = [&](void* work) {
        check(cub::DeviceRadixSort::SortKeys(work, bytes, keys.data(), out.data(), count, 0, 32,
                                             stream()),
              "SortKeys");
      };
      call(nullptr);
      call(rp::empty<std::uint8_t>({bytes}).data());
      return out;
    };
    save(sorted, {count});
  }

  /// The weights are reached only through an array of pointers that is made beforehand.
  void batched(bool from_host) const {
    constexpr int batch = 6;
    constexpr int side = 48;
    constexpr std::int64_t each = std::int64_t{side} * side;
    using Table = rp::Tensor<std::uint64_t>;
    std::vector<Floats> weights;
    std::vector<std::uint64_t> addresses;
    for (unsigned i = 0; i < batch; ++i) {
      weights.push_back(seeded<float, Gpu>({side, side}, 100 + i));
      addresses.push_back(reinterpret_cast<std::uint64_t>(weights.back().data()));
    }
    const Table to_weights = Table::from_host(addresses, {batch});
    const auto pointers = [](const Table& table) {
      return reinterpret_cast<float**>(table.data());
    };
    const auto table_over = [&](const Floats& matrices) {
      if (from_host) {
        for (std::size_t i = 0; i < batch; ++i) {
          addresses[i] = reinterpret_cast<std::uint64_t>(matrices.data() + i * each);
        }
        return Table::from_host(addresses, {batch});
      }
      Table table = rp::empty<std::uint64_t>({batch});
      rp::for_each_index(
          batch, Strided{reinterpret_cast<const float**>(table.data()), matrices.data(), each});
      return table;
    };

    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "cublasCreate");
    const auto multiply = [&](const Floats& x) {
      Floats out = rp::empty<float>(x.shape());
      const Table to_x = table_over(x);
      const Table to_out = table_over(out);
      const float one = 1;
      const float zero = 0;
      check(cublasSetStream(handle, stream()), "cublasSetStream");
      check(cublasSgemmBatched(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one,
                               pointers(to_weights), side, pointers(to_x), side, &zero,
                               pointers(to_out), side, batch),
            "cublasSgemmBatched");
      return out;
    };
    save(multiply, {batch, side, side}, {}, from_host);
    check(cublasDestroy(handle), "cublasDestroy");
  }

  void scan() const {
    constexpr int count = 100'003;
    const auto running_maximum = [](const Floats& x) {
      Floats out = rp::empty<float>({count});
      TensorAllocator allocator;
      thrust::inclusive_scan(thrust::cuda::par_nosync(allocator).on(stream()), x.data(),
                             x.data() + count, out.data(), Larger{});
      return out;
    };
    save(running_maximum, {count});
  }

  void cholesky() const {
    constexpr int side = 64;
    std::vector<float> diagonal(std::size_t{side} * side);
    for (std::size_t i = 0; i < side; ++i) diagonal[i * (side + 1)] = 2 * side;
    const Floats dominant = Floats::from_host(diagonal, {side, side});
    cusolverDnHandle_t handle = nullptr;
    check(cusolverDnCreate(&handle), "cusolverDnCreate");
    const auto factor = [&](const Floats& x) {
      Floats matrix = x + dominant;
      int room = 0;
      check(cusolverDnSetStream(handle, stream()), "cusolverDnSetStream");
      check(cusolverDnSpotrf_bufferSize(handle, CUBLAS_FILL_MODE_LOWER, side, matrix.data(), side,
                                        &room),
            "cusolverDnSpotrf_bufferSize");
      check(cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_LOWER, side, matrix.data(), side,
                             rp::empty<float>({room}).data(), room, rp::empty<int>({1}).data()),
            "cusolverDnSpotrf");
      return matrix;
    };
    save(factor, {side, side});
    check(cusolverDnDestroy(handle), "cusolverDnDestroy");
  }

  void sparse_product() const {
    constexpr int side = 300;
    using Ints = rp::Tensor<std::int32_t>;
    std::vector<std::int32_t> starts{0};
    std::vector<std::int32_t> columns;
    for (int row = 0; row < side; ++row) {
      columns.insert(columns.end(), {row / 3, side / 2 + row / 2});
      starts.push_back(static_cast<std::int32_t>(columns.size()));
    }
    const Ints row_starts = Ints::from_host(starts, {starts.size()});
    const Ints column_of = Ints::from_host(columns, {columns.size()});
    const Floats entries = seeded<float, Gpu>({columns.size()}, 9);
    cusparseHandle_t handle = nullptr;
    cusparseSpMatDescr_t matrix = nullptr;
    check(cusparseCreate(&handle), "cusparseCreate");
    check(cusparseCreateCsr(&matrix, side, side, entries.size(), row_starts.data(),
                            column_of.data(), entries.data(), CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F),
          "cusparseCreateCsr");
    const auto multiply = [&](const Floats& x) {
      Floats y = rp::zeros<float>({side});
      cusparseDnVecDescr_t in = nullptr;
      cusparseDnVecDescr_t out = nullptr;
      check(cusparseCreateDnVec(&in, side, x.data(), CUDA_R_32F), "cusparseCreateDnVec");
      check(cusparseCreateDnVec(&out, side, y.data(), CUDA_R_32F), "cusparseCreateDnVec");
      check(cusparseSetStream(handle, stream()), "cusparseSetStream");
      const float one = 1;
      const float zero = 0;
      const auto call = [&](auto function, auto last) {
        check(function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, in, &zero, out,
                       CUDA_R_32F, CUSPARSE_SPMV_CSR_ALG2, last),
              "cusparseSpMV");
      };
      std::size_t bytes = 0;
      call(cusparseSpMV_bufferSize, &bytes);
      call(cusparseSpMV, rp::empty<std::uint8_t>({bytes}).data());
      check(cusparseDestroyDnVec(in), "cusparseDestroyDnVec");
      check(cusparseDestroyDnVec(out), "cusparseDestroyDnVec");
      return y;
    };
    save(multiply, {side});
    check(cusparseDestroySpMat(matrix), "cusparseDestroySpMat");
    check(cusparseDestroy(handle), "cusparseDestroy");
  }

  void handle_per_stream() const {
    constexpr int side = 48;
    std::map<cudaStream_t, cublasHandle_t> handles;
    const auto square = [&](const Floats& x) {
      cublasHandle_t& handle = handles[stream()];
      if (handle == nullptr) {
        check(cublasCreate(&handle), "cublasCreate");
        check(cublasSetStream(handle, stream()), "cublasSetStream");
      }
      Floats out = rp::empty<float>(x.shape());
      const float one = 1;
      const float zero = 0;
      check(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, x.data(), side,
                        x.data(), side, &zero, out.data(), side),
            "cublasSgemm");
      return out;
    };
    save(square, {side, side}, {.warm_up = true});
    for (const auto& [stream, handle] : handles) check(cublasDestroy(handle), "cublasDestroy");
  }

  /// Libraries that cannot be captured, each refused with its true cause.
  static void refusals() {
    curandGenerator_t generator = nullptr;
    check(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT), "curandCreateGenerator");
    for (const std::size_t count : {8U, 10'000U}) {
      const auto noise = [&](const Floats& x) {
        const Floats drawn = rp::empty<float>(x.shape());
        check(curandSetStream(generator, stream()), "curandSetStream");
        check(curandGenerateUniform(generator, drawn.data(), count), "curandGenerateUniform");
        return x + drawn;
      };
      require_refused(noise, rp::Shape(count), "no state on the host");
    }
    check(curandDestroyGenerator(generator), "curandDestroyGenerator");

    constexpr int side = 64;
    cusolverDnHandle_t handle = nullptr;
    check(cusolverDnCreate(&handle), "cusolverDnCreate");
    const auto eigenvalues = [&](const Floats& x) {
      constexpr int room = 1 << 20;
      Floats out = rp::empty<float>({side});
      check(cusolverDnSetStream(handle, stream()), "cusolverDnSetStream");
      check(cusolverDnSsyevd(handle, CUSOLVER_EIG_MODE_NOVECTOR, CUBLAS_FILL_MODE_LOWER, side,
                             (x + 0).data(), side, out.data(), rp::empty<float>({room}).data(),
                             room, rp::empty<int>({1}).data()),
            "cusolverDnSsyevd");
      return out;
    };
    require_refused(eigenvalues, rp::Shape(side, side), "being captured");

    const auto planning_each_time = [](const Floats& x) {
      cufftHandle plan = 0;
      check(cufftPlan1d(&plan, 10'007, CUFFT_C2C, 1), "cufftPlan1d");
      check(cufftDestroy(plan), "cufftDestroy");
      return x + 0;
    };
    require_refused(planning_each_time, rp::Shape(1), "warm_up");
  }

  /// The driver compiles NVRTC's PTX, so this cubin is in no file anywhere.
  void nvrtc() const {
    const char* source = R"(extern "C" __global__ void wave(float* out, const float* in) {
      out[threadIdx.x] = sinf(100 * in[threadIdx.x]);
    })";
    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source, "wave.cu", 0, nullptr, nullptr), "NVRTC");
    check(nvrtcCompileProgram(program, 0, nullptr), "nvrtcCompileProgram");
    std::size_t bytes = 0;
    check(nvrtcGetPTXSize(program, &bytes), "nvrtcGetPTXSize");
    std::string ptx(bytes, '\0');
    check(nvrtcGetPTX(program, ptx.data()), "nvrtcGetPTX");
    check(nvrtcDestroyProgram(&program), "nvrtcDestroyProgram");

    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    check(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
          "cudaLibraryLoadData");
    check(cudaLibraryGetKernel(&kernel, library, "wave"), "cudaLibraryGetKernel");
    const auto wave = [&](const Floats& x) {
      Floats out = rp::empty<float>({256});
      std::array pointers{out.data(), x.data()};
      std::array arguments{static_cast<void*>(pointers.data()), static_cast<void*>(&pointers[1])};
      check(
          cudaLaunchKernel(static_cast<const void*>(kernel), 1, 256, arguments.data(), 0, stream()),
          "cudaLaunchKernel");
      return out;
    };
    save(wave, {256});
  }
};

template <class Tag>
using OnAnyTag = Libraries;

}  // namespace
}  // namespace fresh

int main(int argc, char** argv) {
  const rp::Recorder recorder;
  return fresh::main<fresh::OnAnyTag>(argc, argv);
}
