// With callee.cu: a function, a variable and a template that cross files, and statics that do not.
#include <cstdio>

#include "twice.h"

extern __device__ int base;
__device__ int offset(int x);

static __device__ int own = 1;
static __device__ __noinline__ int tag() { return own; }

__global__ void report() { printf("%d %d %d %d\n", base, offset(5), twice(4), tag()); }

int main() {
    report<<<1, 1>>>();
    return cudaDeviceSynchronize();
}
