// Kernels that each reach a few variables. They are compiled to cubins, and never run.

#include <cstdio>
#include <cstdlib>

__constant__ int key_before[8];
__constant__ int table[64];
__constant__ int key_after;

__device__ int counter;
__device__ int pointee;
__device__ int* pointer = &pointee;
__device__ int callee_state;

__device__ __noinline__ int count_up(int by) { return atomicAdd(&counter, by); }
__device__ int callee(int by) { return callee_state += by; }
__device__ int (*callback)(int) = callee;

extern "C" {

__global__ void plain(int* out) { out[threadIdx.x] = 1; }
__global__ void keys(int* out) { *out = *out * key_before[3] + key_after; }
__global__ void masked(int* out) { *out = table[*out & 63]; }
__global__ void by_thread(int* out) { out[threadIdx.x] = table[threadIdx.x]; }
__global__ void unbounded(int* out, int i) { *out = table[i]; }
// The offset in this kernel's load is that of `key_before`.
__global__ void shifted(int* out, long i) { *out = table[i - 8]; }
__global__ void escapes(const int** out) { *out = table; }
__global__ void counts(int* out) { *out = count_up(*out); }
__global__ void follows() { *pointer = 1; }
__global__ void calls_back(int* out) { *out = callback(*out); }
__global__ void prints(int i) { printf("%d\n", i); }
__global__ void allocates(void** out) { *out = malloc(4); }

__global__ void walks_first(int* out, int count) {
  int sum = 0;
#pragma unroll 16  // which is further than the table goes
  for (int i = 0; i < count; ++i) sum += out[i] * key_before[i];
  *out = sum;
}

__global__ void by_grid(int* out) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  out[i] *= key_before[i];
}

__global__ void loops(int* out, int count) {
  for (int i = 0; i < count; ++i) out[i] *= table[i];
}

}  // extern "C"
