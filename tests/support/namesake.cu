#include "namesake.hpp"

#ifdef __CUDACC__
static __global__ void namesake(int* out) { *out = 22; }

reprise::test::StoreKernel reprise::test::other_namesake() { return namesake; }
#endif
