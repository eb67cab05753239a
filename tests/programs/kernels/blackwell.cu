// sm_120's conversions against the host code in CUDA's headers, and its sums of mixed precision.
#include <cmath>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "check.cuh"

// Every bf16, and the f32s on both sides of it.
constexpr int COUNT = 3 << 16;

__host__ __device__ float input(int i) {
    unsigned bits = (unsigned(i / 3) << 16) + i % 3 - 1;
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

__host__ __device__ float2 inputs(int i) { return {input(i), input(COUNT - 1 - i)}; }
template <typename T> __host__ __device__ unsigned bits(T pair) { return pair.x | pair.y << 16; }

template <typename F> __global__ void fill(unsigned *out, F f) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = f(i);
}

template <typename F> void agrees(const char *what, F f) {
    unsigned *out = zeros<unsigned>(COUNT);
    fill<<<COUNT / 256, 256>>>(out, f);
    check(what, out, COUNT, f);
}
#define AGREES(expression) \
    agrees(#expression, [=] __host__ __device__(int i) -> unsigned { return expression; })

// Whether each instruction gives what the same one gives after a conversion.
#define MIXED(form, half, widen)                                                              \
    asm(form "." half " %0, %1, %2;" : "=f"(mixed) : "h"(a), "f"(c));                         \
    asm(form " %0, %1, %2;" : "=f"(plain) : "f"(widen(a)), "f"(c));                           \
    wrong += __float_as_uint(mixed) != __float_as_uint(plain)
#define FUSED(form, half, widen)                                                              \
    asm(form "." half " %0, %1, %2, %3;" : "=f"(mixed) : "h"(a), "h"(b), "f"(c));             \
    asm(form " %0, %1, %2, %3;" : "=f"(plain) : "f"(widen(a)), "f"(widen(b)), "f"(c));        \
    wrong += __float_as_uint(mixed) != __float_as_uint(plain)

__device__ float f16(unsigned short it) { return __half2float(__ushort_as_half(it)); }
__device__ float bf16(unsigned short it) { return __uint_as_float(it << 16); }

__device__ unsigned wrong_sums(int i) {
    unsigned short a = i, b = i * 40503u >> 3;
    float c = input(i * 7919u % COUNT), mixed, plain;
    unsigned wrong = 0;
    MIXED("add.f32", "f16", f16);
    MIXED("add.rm.sat.f32", "bf16", bf16);
    MIXED("sub.rz.f32", "f16", f16);
    MIXED("sub.f32", "bf16", bf16);
    FUSED("fma.rn.f32", "bf16", bf16);
    FUSED("fma.rp.sat.f32", "f16", f16);
    return wrong;
}

int main() {
    AGREES(__nv_cvt_float2_to_fp4x2(inputs(i), __NV_E2M1, cudaRoundNearest));
    AGREES(bits(__nv_cvt_fp4x2_to_halfraw2(i, __NV_E2M1)));
    for (auto kind : {__NV_E2M3, __NV_E3M2}) {
        AGREES(__nv_cvt_float2_to_fp6x2(inputs(i), kind, cudaRoundNearest));
        AGREES(bits(__nv_cvt_fp6x2_to_halfraw2(i & 0x3f3f, kind)));
    }
    for (auto limit : {__NV_NOSAT, __NV_SATFINITE}) {
        for (auto round : {cudaRoundZero, cudaRoundPosInf}) {
            AGREES(__nv_cvt_float2_to_e8m0x2(inputs(i), limit, round));
            AGREES(__nv_cvt_bfloat162raw_to_e8m0x2({ushort(i), ushort(~i)}, limit, round));
        }
    }
    AGREES(bits(__nv_cvt_e8m0x2_to_bf162raw(i)));

    unsigned *wrong = zeros<unsigned>(COUNT);
    fill<<<COUNT / 256, 256>>>(wrong, [] __device__(int i) { return wrong_sums(i); });
    check("mixed precision", wrong, COUNT, [](int) { return 0; });
    puts("ok");
}
