// Kernels whose bits would show a wrong floating-point mode, or a wrong stand-in for an instruction
// that the CPU lacks. The host does no arithmetic on floats.
#pragma once

#include <cuda_fp16.h>

#include "../api/transcript.h"

constexpr unsigned THREADS = 256;

__device__ unsigned long long total;

__device__ unsigned scramble(unsigned x) {
    x = (x ^ x >> 15) * 0x2c1b3c6d + 0x9e3779b9;
    return x ^ x >> 13;
}

__device__ void note(unsigned &hash, unsigned bits) { hash = scramble(hash ^ bits); }
__device__ void note(unsigned &hash, float value) { note(hash, __float_as_uint(value)); }
__device__ void note(unsigned &hash, double value) {
    note(hash, unsigned(__double2loint(value))), note(hash, unsigned(__double2hiint(value)));
}

__global__ void arithmetic() {
    unsigned bits = scramble(threadIdx.x), hash = 0;
    float x = int(bits) * 1e-8f, y = __uint_as_float(scramble(bits));
    float tiny = __uint_as_float(threadIdx.x + 1);
    note(hash, fmaf(x, x, -x / 3)), note(hash, tiny * 0.75f), note(hash, __fmaf_rd(x, y, 1));
    note(hash, sqrtf(y)), note(hash, 1 / (x - x)), note(hash, __expf(x)), note(hash, y * y);
    note(hash, rintf(x)), note(hash, floorf(x)), note(hash, __float2uint_rn(y));
    note(hash, fma(double(x) / 7, 0.1, 1e-9)), note(hash, float(double(x) / 7));
    note(hash, __half2float(__hfma(__float2half(x), __float2half(0.3f), __float2half(y))));
    note(hash, __popc(bits) + __clz(bits) + __umulhi(bits, hash) + (hash >> bits % 32));
    note(hash, __shfl_xor_sync(~0u, hash, 5));
    atomicAdd(&total, hash);
}

__global__ void tensor_cores() {
    unsigned a = scramble(threadIdx.x) & 0xbfffbfff, b = scramble(a) & 0xbfffbfff, hash = 0;
    float d[4] = {0.1f, 0.2f, 0.3f, 0.4f};
    for (int step = 0; step < 2; step++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%5}, "
            "{%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a), "r"(b));
    for (float value : d) note(hash, value);
    atomicAdd(&total, hash);
}

__global__ void sample(cudaTextureObject_t texture) {
    unsigned hash = 0;
    note(hash, tex1D<float>(texture, threadIdx.x * 0.03f - 2));
    atomicAdd(&total, hash);
}

// Filtered bytes, with a border that lies a hair's breadth from halfway between two of them.
inline cudaTextureObject_t bordered_texture() {
    const unsigned char texels[] = {3, 250, 17, 99};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned char>();
    cudaResourceDesc resource = {cudaResourceTypeArray};
    MUST(cudaMallocArray(&resource.res.array.array, &format, 4));
    MUST(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels, 4, 4, 1, cudaMemcpyDefault));
    cudaTextureDesc sampler = {{cudaAddressModeBorder}, cudaFilterModeLinear};
    sampler.readMode = cudaReadModeNormalizedFloat;
    sampler.borderColor[0] = 1.5f / 255;
    cudaTextureObject_t texture;
    MUST(cudaCreateTextureObject(&texture, &resource, &sampler, nullptr));
    return texture;
}

// Runs them all, and gives a hash of their results.
inline unsigned long long digest() {
    unsigned long long hash = 0;
    MUST(cudaMemcpyToSymbol(total, &hash, sizeof hash));
    arithmetic<<<1, THREADS>>>();
    tensor_cores<<<1, THREADS, 0, cudaStreamPerThread>>>();
    sample<<<1, THREADS>>>(bordered_texture());
    MUST(cudaGetLastError());
    MUST(cudaMemcpyFromSymbol(&hash, total, sizeof hash));
    return hash;
}

inline void show_digest() { printf("%llx\n", digest()); }
