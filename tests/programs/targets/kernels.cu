// Kernels that a plain C program launches: see main.c.
#include <cuda_fp16.h>

struct Line {
    char sign;
    double slope, intercept;
};

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int table[3] = {10, 20, 30};
__device__ int *chosen = &table[1];
__device__ unsigned total;

extern "C" __global__ void evaluate(int n, Line line, const float *x, double *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = line.sign * fma(line.slope, (double)__half2float(__float2half(x[i])), line.intercept);
}

extern "C" __global__ void sum(const unsigned *values) {
    extern __shared__ unsigned partial[];
    unsigned own = values[blockIdx.x * blockDim.x + threadIdx.x] * weights[threadIdx.x % 4];
    for (int distance = 16; distance > 0; distance /= 2)
        own += __shfl_down_sync(~0u, own, distance);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x < blockDim.x / 32)
        atomicAdd(&total, partial[threadIdx.x]);
}

__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void recurse(int *out) {
    if (!out)
        __trap();
    int i = threadIdx.y * blockDim.x + threadIdx.x;
    out[i] = fibonacci(i % 11) + *chosen;
}
