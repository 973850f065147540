// Saves work that depends on more of its process than kernels and tensors. It is built with
// relocatable device code, which makes a function's address one of this process.

#include <reprise/detail/cuda/driver.hpp>
#include <reprise/recorder.hpp>

#include "unary.hpp"

namespace fresh {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): it is meant to fill the stack
__device__ __noinline__ float depth_of(int levels) {
  volatile float frame[24];  // NOLINT(*-avoid-c-arrays)
  for (volatile float& word : frame) word = 1;
  return levels == 0 ? 0 : depth_of(levels - 1) + frame[levels % 24];
}

__global__ void recurse(float* out, const float* in, int levels) { *out = *in + depth_of(levels); }

/// Gives -1 if the heap has no room.
__global__ void through_heap(float* out, const float* in, std::size_t bytes) {
  auto* const block = static_cast<volatile float*>(malloc(bytes));  // NOLINT(*-no-malloc)
  if (block != nullptr) *block = *in;
  *out = block != nullptr ? *block : -1;
  free(const_cast<float*>(block));  // NOLINT(*-no-malloc)
}

/// The size of the input picks an element.
__global__ void look_up(float* out, const float* in, const float* table, std::size_t size) {
  *out = table[static_cast<std::size_t>(fabsf(*in) * 1000) * 7919 % size] + table[size - 1];
}

// NOLINTBEGIN(*-avoid-non-const-global-variables): module variables
__device__ float* table_on_heap;
__device__ __noinline__ float halve(float x) { return x / 2; }
__device__ float (*address_of_halve)(float) = halve;
// NOLINTEND(*-avoid-non-const-global-variables)

__global__ void make_table_on_heap() { table_on_heap = new float(5); }
__global__ void read_table_on_heap(float* out, const float* in) { *out = *in + *table_on_heap; }
__global__ void apply(float* out, const float* in, float (*function)(float)) {
  *out = function(*in);
}

template <class Kernel, class... More>
auto launching(Kernel kernel, More... more) {
  return [=](const Floats& x) {
    Floats out = rp::empty<float>({1});
    rp::launch(kernel, {1, 1}, out, x, more...);
    return out;
  };
}

class Contexts : UnarySaver {
 public:
  using UnarySaver::UnarySaver;

  void run(const std::string& workload) const {
    if (workload == "stack") {
      check(cudaDeviceSetLimit(cudaLimitStackSize, 8192), "cudaDeviceSetLimit");
      save(launching(recurse, 50), {1});
    } else if (workload == "heap") {
      check(cudaDeviceSetLimit(cudaLimitMallocHeapSize, std::size_t{128} << 20),
            "cudaDeviceSetLimit");
      save(launching(through_heap, std::size_t{32} << 20), {1});
    } else if (workload == "pieces") {
      table_in_pieces();
    } else if (workload == "table_on_heap") {
      rp::launch(make_table_on_heap, {1, 1});
      save(launching(read_table_on_heap), {1});
    } else if (workload == "function_pointer") {
      float (*function)(float) = nullptr;
      check(cudaMemcpyFromSymbol(static_cast<void*>(&function), address_of_halve, sizeof function),
            "cudaMemcpyFromSymbol");
      save(launching(apply, function), {1});
    } else {
      throw std::invalid_argument("no workload named " + workload);
    }
  }

 private:
  /// As in PyTorch's expandable segments. The process keeps it to the end.
  void table_in_pieces() const {
    constexpr std::size_t piece = std::size_t{2} << 20;
    constexpr std::size_t bytes = 3 * piece;
    const Floats contents = seeded<float, Gpu>({bytes / 4}, 7);
    const auto& cu = rp::detail::cuda::driver();
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUdeviceptr base = 0;
    check(cu.cuMemAddressReserve(&base, 2 * bytes, 0, 0, 0), "cuMemAddressReserve");
    for (std::size_t at = 0; at < bytes; at += piece) {
      CUmemGenericAllocationHandle pages = 0;
      check(cu.cuMemCreate(&pages, piece, &properties, 0), "cuMemCreate");
      check(cu.cuMemMap(base + at, piece, 0, pages, 0), "cuMemMap");
    }
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check(cu.cuMemSetAccess(base, bytes, &access, 1), "cuMemSetAccess");
    auto* const table = reinterpret_cast<float*>(base);
    rp::copy(Floats::borrow(table, contents.shape()), contents);
    rp::synchronize();
    save(launching(look_up, table, bytes / 4), {1}, {}, false, {.undeclared_memory = true});
  }
};

template <class Tag>
using OnAnyTag = Contexts;

}  // namespace
}  // namespace fresh

int main(int argc, char** argv) {
  const rp::Recorder recorder;
  return fresh::main<fresh::OnAnyTag>(argc, argv);
}
