// Kernels to stop in: `kernels CASE`. A line that a test names is marked, after `//!`.
#include <cassert>
#include <cstdio>
#include <cstring>

struct Point {
    float x;
    int tags[2];
};
__device__ int table[4] = {1, 2, 3, 4};
__constant__ float gain = 2;

__device__ float scale(Point point, const float &offset) {
    float scaled = point.x * gain + offset; //! scaled
    return scaled;
}

__global__ void mix(float *out, int count) {
    __shared__ float tile[64];
    int id = blockIdx.x * blockDim.x + threadIdx.x; //! first
    Point point = {1.5f, {id, count}};
    tile[threadIdx.x] = 10 * id; //! fill
    __syncthreads();
    float mixed = scale(point, tile[63 - threadIdx.x]); //! call
    out[id] = mixed + table[id % 4]; //! store
}

__device__ __noinline__ int depth(int left) {
    if (left == 0)
        return 0; //! bottom
    return 1 + depth(left - 1);
}

__global__ void recurse(int *out) { out[threadIdx.x] = depth(threadIdx.x); }

__device__ void poke(int *out, long at) {
    out[at] = 1; //! poke
}

__global__ void fail(int *out, char how) {
    if (threadIdx.x != 37 || blockIdx.x != 1)
        return;
    if (how == 'w')
        poke(out, 1L << 36); //! wild
    assert(how != 'a'); //! assert
    if (how == 'b')
        __brkpt(); //! brkpt
}

int main(int, char **argv) {
    int *out;
    cudaMalloc(&out, 128 * sizeof(int));
    if (!strcmp(argv[1], "mix"))
        mix<<<2, 64>>>((float *)out, 5);
    else if (!strcmp(argv[1], "recurse"))
        recurse<<<1, 4>>>(out);
    else if (!strcmp(argv[1], "host"))
        *out = 1; //! host
    else
        fail<<<2, 64>>>(out, argv[1][0]);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
}
