// Kernels for address_flow_test.cpp. Each pointer has 8 bytes of the parameters to itself.

#include <cassert>
#include <cstdint>
#include <cstdio>

struct Pointers {
  float* each[4];
};

struct __attribute__((packed)) Packed {
  char before;
  const float* pointer;
};

struct Padded {
  int number;
  float* out;
  int unused;
  bool flag;
};

__device__ float variable;
__constant__ float constant;

extern "C" {

__global__ void add(float* out, float* a, float* b, float* unused, std::int64_t count) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = a[i] + b[i];
}

__global__ void reads_members(Padded padded) {
  *padded.out = padded.flag ? static_cast<float>(padded.number) : 0;
}

__global__ void writes_for_nan(const float* in, const float* flag) {
  if (isnan(*in)) *const_cast<float*>(flag) = 1;
}

__global__ void writes_either(float* a, float* b, const float* in) {
  (*in > 0 ? a : b)[threadIdx.x] = 1;
}

__global__ void writes_any(const __grid_constant__ Pointers pointers) {
  *pointers.each[blockIdx.x] = 1;
}

__global__ void writes_through_shared(float* out, const float* in) {
  __shared__ float* volatile kept[32];
  kept[threadIdx.x] = out + threadIdx.x;
  __syncthreads();
  __stwt(kept[threadIdx.y], *in);
}

__global__ void writes_through_shuffle(float* out, const float* in) {
  const auto mine = reinterpret_cast<std::uint64_t>(out + threadIdx.x);
  *reinterpret_cast<float*>(__shfl_xor_sync(~0U, mine, 1)) = *in;
}

__device__ __noinline__ void store(float* at, float value) { at[threadIdx.x] = value; }
__global__ void writes_in_callee(float* a, float* b, const float* in) {
  store(a, in[0]);
  store(b, in[1]);
}

__global__ void gathers(float* out, const float* values, const std::int64_t* indices) {
  out[threadIdx.x] = values[indices[threadIdx.x]];
}

__global__ void branches(float* out, const float* in, unsigned count) {
  if (blockIdx.x < count) {
    for (int i = 0; i < 8; ++i) out[blockIdx.x + 64 * i] = in[threadIdx.x * i];
  } else {
    for (int i = 0; i < 8; ++i) out[threadIdx.x - 32 * i] = expf(in[blockIdx.y + 4 * i]);
  }
}

__global__ void loops(float* out, unsigned count) {
  unsigned i = 0;
#pragma unroll 1
  do out[i * i] += 1;
  while (++i != count);
}

__global__ void counts(unsigned* count) { atomicAdd(count, threadIdx.x); }

__global__ void appends(float* list, unsigned* count) { list[atomicAdd(count, threadIdx.x)] = 1; }

__global__ void watches(float* out, const volatile float* in) { *out = *in; }

__global__ void asserts(float* out, const float* in) {
  assert(*in >= 0);
  *out = *in;
}

__global__ void follows(float* out, const float* const* table) { *out = *table[threadIdx.x]; }

__global__ void follows_with_offset(float* out, const char* const* table, std::int64_t offset) {
  *out = table[threadIdx.x][offset];
}

__global__ void follows_packed(float* out, const Packed* packed) { *out = *packed->pointer; }

__global__ void follows_through_shared(float* out, const float* const* table) {
  __shared__ const float* kept[32];
  kept[threadIdx.x] = table[threadIdx.x];
  __syncthreads();
  *out = *kept[threadIdx.y];
}

__global__ void calls_pointer(void (*function)()) { function(); }
__global__ void reads_variable(float* out) { *out = variable; }
__global__ void reads_constant(float* out) { *out = constant; }
__global__ void reads_texture(float* out, cudaTextureObject_t t) { *out = tex1Dfetch<float>(t, 0); }
__global__ void prints(const float* in) { printf("%f", *in); }
__global__ void allocates(void** out) { *out = malloc(4); }

}  // extern "C"
