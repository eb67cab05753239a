// Launch configurations, attributes, limits and occupancy.
#include <cooperative_groups.h>

#include "transcript.h"

__global__ void empty() {}
__global__ void __launch_bounds__(64) bounded() {}
__global__ void store(char narrow, double wide, int *out) { *out = narrow + wide; }

__global__ void both_shared(int *out, int last) {
    __shared__ int fixed[256];
    extern __shared__ int dynamic[];
    fixed[threadIdx.x] = 1;
    dynamic[last - threadIdx.x] = 2;
    __syncthreads();
    *out = fixed[threadIdx.x ^ 1] + dynamic[last];
}

__global__ void index_sum(unsigned *sum) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    atomicAdd(sum, block * block + threadIdx.x * threadIdx.x + threadIdx.y);
}

__global__ void rounds(int *total, int *wrong) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 1; round <= 3; round++) {
        atomicAdd(total, 1);
        grid.sync();
        if (*(volatile int *)total != round * grid.size()) *wrong = 1;
        grid.sync();
    }
}

__global__ void allocate(size_t size, int *succeeded) {
    int *memory = (int *)malloc(size);
    *succeeded = memory != nullptr;
    free(memory);
}

void configurations() {
    LAUNCH(empty<<<0, 1>>>());
    LAUNCH(empty<<<1, 0>>>());
    LAUNCH(empty<<<1, 1025>>>());
    LAUNCH(empty<<<1, dim3(32, 33)>>>());
    LAUNCH(empty<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(empty<<<dim3(1, 65536), 1>>>());
    LAUNCH(empty<<<1u << 31, 1>>>());
    LAUNCH(empty<<<1, 1, 49152>>>());
    LAUNCH(empty<<<1, 1, 49153>>>());
    LAUNCH(bounded<<<1, 64>>>());
    LAUNCH(bounded<<<1, 65>>>());
    SHOW(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchKernel((void *)configurations, 1, 1, nullptr, 0, 0));
    SHOW(cudaLaunchKernel((void *)store, 1, 1, nullptr, 0, 0));
    SHOW(cudaFuncSetCacheConfig((void *)configurations, cudaFuncCachePreferL1));
    SHOW(cudaDeviceSynchronize());
}

void many_shapes() {
    unsigned *sum = zeros<unsigned>();
    for (int shape = 1; shape <= 7; shape++) index_sum<<<dim3(30, 7, shape), dim3(5 * shape,
        2)>>>(sum);
    SHOW(fetch(sum));
}

void attributes() {
    int *out = zeros<int>();
    size_t offset, size;
    const char *name;
    cudaFuncAttributes it;
    MUST(cudaFuncGetAttributes(&it, both_shared));
    SHOW(it.sharedSizeBytes);
    SHOW(it.maxDynamicSharedSizeBytes);
    SHOW(it.preferredShmemCarveout);
    SHOW(it.ptxVersion);
    LAUNCH(both_shared<<<1, 32, 49152>>>(out, 100));
    SHOW(cudaFuncSetAttribute(both_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(cudaFuncSetAttribute(both_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 162 << 10));
    SHOW(cudaFuncSetAttribute(both_shared, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    LAUNCH(both_shared<<<1, 32, (162 << 10)>>>(out, (162 << 8) - 1));
    SHOW(fetch(out));
    MUST(cudaFuncGetAttributes(&it, bounded));
    SHOW(it.maxThreadsPerBlock);
    SHOW(cudaFuncGetParamInfo((void *)store, 1, &offset, &size));
    SHOW(offset * 100 + size);
    SHOW(cudaFuncGetParamInfo((void *)store, 3, &offset, &size));
    MUST(cudaFuncGetName(&name, store));
    puts(name);
}

void occupancy() {
    int blocks, threads;
    for (int size : {0, 1, 100, 1024, 1025}) {
        blocks = -1;
        int code = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, empty, size, 0);
        printf("%d threads: %d, %d blocks\n", size, code, blocks);
    }
    SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, empty, 32, 1 << 20));
    SHOW(blocks);
    SHOW(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, bounded));
    SHOW(threads);
}

void extended() {
    int *out = zeros<int>();
    cudaLaunchAttribute priority = {cudaLaunchAttributePriority};
    cudaLaunchConfig_t config = {1, 1, 0, 0, &priority, 1};
    SHOW(cudaLaunchKernelEx(&config, store, 2, 40.0, out));
    SHOW(fetch(out));
    config.blockDim = 2000;
    SHOW(cudaLaunchKernelEx(&config, empty));
}

void cooperative() {
    int each, processors, *total = zeros<int>(), *wrong = zeros<int>();
    void *arguments[] = {&total, &wrong};
    MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rounds, 96, 0));
    MUST(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    SHOW(cudaLaunchCooperativeKernel(rounds, each * processors + 1, 96, arguments));
    SHOW(cudaLaunchCooperativeKernel(rounds, each * processors, 96, arguments));
    SHOW(fetch(total) == 3 * 96 * each * processors);
    SHOW(fetch(wrong));
}

void limits() {
    size_t value;
    int *succeeded = zeros<int>();
    for (int limit : {0, 2, 4, 5, 99}) {
        value = 0;
        int code = cudaDeviceGetLimit(&value, (cudaLimit)limit);
        printf("limit %d: %d, %zu\n", limit, code, value);
    }
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 2001));
    MUST(cudaDeviceGetLimit(&value, cudaLimitStackSize));
    SHOW(value);
    SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 30));
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    allocate<<<1, 1>>>(20 << 20, succeeded);
    SHOW(fetch(succeeded));
    allocate<<<1, 1>>>(64 << 20, succeeded);
    SHOW(fetch(succeeded));
    SHOW(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20));
}

void other_contexts() {
    CUcontext other;
    cudaStream_t stream;
    cudaEvent_t start, stop;
    float milliseconds;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaEventCreate(&start));
    MUST(cudaEventRecord(start));
    MUST(cuCtxCreate(&other, nullptr, 0, 0));
    LAUNCH(empty<<<1, 1>>>());
    LAUNCH(empty<<<1, 1, 0, stream>>>());
    MUST(cudaEventCreate(&stop));
    MUST(cudaEventRecord(stop));
    MUST(cudaEventSynchronize(start));
    MUST(cudaEventSynchronize(stop));
    SHOW(cudaEventElapsedTime(&milliseconds, start, stop));
    SHOW(cudaMemsetAsync(zeros<int>(), 0, 4, stream));
    MUST(cudaStreamSynchronize(stream));
    MUST(cuCtxDestroy(other));
}

void devices() {
    int value;
    unsigned flags;
    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDevice(-1));
    SHOW(cudaDeviceGetAttribute(&value, (cudaDeviceAttr)0, 0));
    SHOW(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceCanAccessPeer(&value, 0, 0));
    SHOW(value);
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    MUST(cudaGetDeviceFlags(&flags));
    SHOW(flags);
    for (int code : {0, 1, 2, 9, 13, 21, 98, 101, 209, 400, 600, 700, 710, 719, 801, 12345})
        printf("%s: %s\n", cudaGetErrorName((cudaError_t)code),
            cudaGetErrorString((cudaError_t)code));
}

int main() {
    SECTION(configurations);
    SECTION(many_shapes);
    SECTION(attributes);
    SECTION(occupancy);
    SECTION(extended);
    SECTION(cooperative);
    SECTION(limits);
    SECTION(other_contexts);
    SECTION(devices);
}
