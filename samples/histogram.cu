// Counts bytes on two streams, with atomics in shared and in global memory.
#include "check.h"

constexpr int BINS = 256;

__global__ void histogram(const unsigned char *bytes, int n, unsigned *counts) {
    extern __shared__ unsigned block_counts[];
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
        block_counts[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&block_counts[bytes[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
        atomicAdd(&counts[bin], block_counts[bin]);
}

int main() {
    const int half = 60'000;
    unsigned char *bytes, *device_bytes;
    unsigned expected[BINS] = {}, counts[BINS], *device_counts;
    CHECK(cudaMallocHost(&bytes, 2 * half));
    for (unsigned i = 0; i < 2 * half; i++)
        expected[bytes[i] = (i * i) >> 7]++;
    CHECK(cudaMalloc(&device_bytes, 2 * half));
    CHECK(cudaMalloc(&device_counts, sizeof counts));
    CHECK(cudaMemset(device_counts, 0, sizeof counts));

    for (int start : {0, half}) {
        cudaStream_t stream;
        CHECK(cudaStreamCreate(&stream));
        unsigned char *part = device_bytes + start;
        CHECK(cudaMemcpyAsync(part, bytes + start, half, cudaMemcpyHostToDevice, stream));
        histogram<<<10, 96, sizeof counts, stream>>>(part, half, device_counts);
        CHECK(cudaGetLastError());
        CHECK(cudaStreamDestroy(stream));
    }
    CHECK(cudaDeviceSynchronize());

    CHECK(cudaMemcpy(counts, device_counts, sizeof counts, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(device_counts));
    CHECK(cudaFree(device_bytes));
    CHECK(cudaFreeHost(bytes));
    long wrong = 0;
    for (int bin = 0; bin < BINS; bin++)
        wrong += counts[bin] != expected[bin];
    return verdict("histogram", wrong);
}
