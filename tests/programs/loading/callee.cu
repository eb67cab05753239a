// The other half of caller.cu.
#include "twice.h"

__device__ int base = 40;

static __device__ int own = 2;
static __device__ __noinline__ int tag() { return own; }

__device__ int offset(int x) { return base + twice(x) + tag(); }
