// Sums an array: a grid-stride loop, shuffles within each warp, shared memory within each block,
// and an atomic across the grid.
#include "check.h"

using Sum = unsigned long long;

__device__ Sum total;

__device__ Sum warp_sum(Sum value) {
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        value += __shfl_down_sync(0xffffffff, value, distance);
    return value;
}

__global__ void reduce(const unsigned *values, int n) {
    __shared__ Sum warp_sums[32];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;

    Sum sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        sum += values[i];
    sum = warp_sum(sum);
    if (lane == 0)
        warp_sums[warp] = sum;
    __syncthreads();

    if (warp == 0) {
        sum = warp_sum(lane < blockDim.x / warpSize ? warp_sums[lane] : 0);
        if (lane == 0)
            atomicAdd(&total, sum);
    }
}

int main() {
    const int n = 200'001;
    unsigned *values;
    CHECK(cudaMallocManaged(&values, n * sizeof *values));
    Sum expected = 0;
    for (int i = 0; i < n; i++)
        expected += values[i] = i * 2654435761u;

    reduce<<<24, 256>>>(values, n);
    CHECK(cudaGetLastError());

    Sum actual;
    CHECK(cudaMemcpyFromSymbol(&actual, total, sizeof actual));
    CHECK(cudaFree(values));
    printf("sum: %llu\n", actual);
    return verdict("reduction", actual != expected);
}
