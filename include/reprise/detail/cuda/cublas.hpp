#pragma once

#include <reprise/detail/backend/backend.hpp>
#include <reprise/detail/backend/functors.hpp>
#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cuda/check.hpp>
#include <reprise/detail/cuda/devices.hpp>
#include <reprise/dtype.hpp>

#include <cublasLt.h>
#include <cublas_v2.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <span>

namespace reprise::inline REPRISE_ABI::detail::cuda {

inline void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  static_cast<void>(cudaGetLastError());
  const std::string message = text(what, " failed with ", cublasGetStatusName(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message + "; call empty_cache()");
  throw CudaError(message + ": " + cublasGetStatusString(status), status);
}

/// Borrows a cuBLAS handle of the current device for one call. Handles are slow to make and not
/// safe to share, so they are pooled.
class REPRISE_DETAIL_VISIBLE Cublas {
 public:
  /// The size that NVIDIA recommends for Hopper. With no workspace, cuBLAS would allocate inside a
  /// graph.
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20;

  Cublas() {
    const int device = Devices::current_device();
    const std::scoped_lock lock(pool().mutex);
    if (!pool().idle.contains(device)) {
      const RelaxedCaptureMode relaxed;
      cublasHandle_t handle = nullptr;
      check(cublasCreate(&handle), "cublasCreate");
      // By default, a kernel that splits a long sum may round each part to the output's type.
      check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
            "cublasSetMathMode");
      pool().idle.emplace(device, handle);
    }
    borrowed_ = pool().idle.extract(device);
  }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() {
    const std::scoped_lock lock(pool().mutex);
    pool().idle.insert(std::move(borrowed_));
  }

  /// Runs the product that `p` describes, for `rows` rows. cuBLAS is column-major, so it is asked
  /// for the transpose: b' * a'.
  template <FloatElement T>
  void multiply(const Product<T>& p, std::int64_t rows, std::byte* workspace, cudaStream_t stream) {
    constexpr cudaDataType type = type_of<T>;
    const Sum<T> alpha = 1;
    const Sum<T> beta = p.accumulate != 0 ? 1 : 0;
    cublasHandle_t handle = borrowed_.mapped();
    check(cublasSetStream(handle, stream), "cublasSetStream");  // first: it resets the workspace
    check(cublasSetWorkspace(handle, workspace, workspace_bytes), "cublasSetWorkspace");
    check(cublasGemmEx_64(handle, p.b_transposed != 0 ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_OP_N,
                          p.columns, rows, p.inner, &alpha, p.b, type,
                          p.b_transposed != 0 ? p.inner : p.columns, p.a, type, p.inner, &beta,
                          p.out, type, p.columns, precision_of<T>, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
  }

  /// The same, with `bias` added to each row by the product's own kernel. Returns false, with
  /// nothing queued, if cuBLASLt may have no such kernel for these sizes and addresses.
  template <FloatElement T>
  bool multiply_and_add(const Product<T>& p, const T* bias, std::int64_t rows, std::byte* workspace,
                        cudaStream_t stream) {
    const Address bits = address_of(p.out) | address_of(p.a) | address_of(p.b) | address_of(bias);
    if (bits % device_alignment != 0 || p.b_transposed == 0 || p.accumulate != 0 ||
        std::max({rows, p.inner, p.columns}) > std::numeric_limits<std::int32_t>::max())
      return false;

    cublasLtMatmulDescOpaque_t operation{};
    check(cublasLtMatmulDescInit(&operation, precision_of<T>, type_of<Sum<T>>),
          "cublasLtMatmulDescInit");
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value),
            "cublasLtMatmulDescSetAttribute");
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address_of(bias));
    auto a = layout<T>(rows, p.inner);
    auto b = layout<T>(p.columns, p.inner);
    auto out = layout<T>(rows, p.columns);
    const Sum<T> alpha = 1;
    const Sum<T> beta = 0;
    std::optional<cublasLtMatmulAlgo_t> algorithm;
    if constexpr (sizeof(T) < sizeof(Sum<T>)) {
      algorithm = algorithm_with_wide_sums(operation, b, a, out);
      if (!algorithm) return false;
    }
    const cublasStatus_t status =
        cublasLtMatmul(lt_handle(), &operation, &alpha, p.b, &b, p.a, &a, &beta, p.out, &out, p.out,
                       &out, algorithm ? &*algorithm : nullptr, workspace, workspace_bytes, stream);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "cublasLtMatmul");
    return true;
  }

 private:
  template <class T>
  using Sum = typename Product<T>::Sum;
  template <class T>
  static constexpr cublasComputeType_t precision_of =
      std::same_as<T, double> ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  template <class T>
  static constexpr cudaDataType type_of = std::same_as<T, double>    ? CUDA_R_64F
                                          : std::same_as<T, float>   ? CUDA_R_32F
                                          : std::same_as<T, float16> ? CUDA_R_16F
                                                                     : CUDA_R_16BF;

  /// Describes a row-major matrix, which cuBLASLt, being column-major, sees as its transpose.
  template <class T>
  static cublasLtMatrixLayoutOpaque_t layout(std::int64_t rows, std::int64_t length) {
    cublasLtMatrixLayoutOpaque_t made{};
    check(cublasLtMatrixLayoutInit(&made, type_of<T>, static_cast<std::uint64_t>(length),
                                   static_cast<std::uint64_t>(rows), length),
          "cublasLtMatrixLayoutInit");
    return made;
  }

  /// A cuBLAS handle is also a cuBLASLt one.
  [[nodiscard]] cublasLtHandle_t lt_handle() const {
    return reinterpret_cast<cublasLtHandle_t>(borrowed_.mapped());
  }

  /// The best algorithm that keeps partial sums in the compute type, if there is one. cuBLASLt does
  /// not follow the handle's math mode. This search replaces the one that `cublasLtMatmul` makes
  /// when it is given no algorithm, and cuBLASLt caches the answers to both.
  [[nodiscard]] std::optional<cublasLtMatmulAlgo_t> algorithm_with_wide_sums(
      cublasLtMatmulDescOpaque_t& operation, cublasLtMatrixLayoutOpaque_t& left,
      cublasLtMatrixLayoutOpaque_t& right, cublasLtMatrixLayoutOpaque_t& out) const {
    cublasLtMatmulPreferenceOpaque_t preference{};
    check(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes});
    // Algorithms that do not split the sum pass any mask.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        lt_handle(), &operation, &left, &right, &out, &out, &preference, 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
    return best.algo;
  }

  using Handles = std::multimap<int, cublasHandle_t>;
  struct Pool {
    std::mutex mutex;
    Handles idle;
  };

  static Pool& pool() {
    static auto* const shared = new Pool;  // never destroyed: CUDA may shut down first
    return *shared;
  }

  Handles::node_type borrowed_;
};

}  // namespace reprise::inline REPRISE_ABI::detail::cuda
