// Prints a digest of the bits that each of CUDA's maths functions gives, alone and within a formula.
#include <cstdint>
#include <cstdio>

constexpr int COUNT = 1 << 16;

__device__ unsigned long long digest;

__device__ uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

__device__ uint64_t bits_of(float x) { return __float_as_uint(x); }
__device__ uint64_t bits_of(double x) { return __double_as_longlong(x); }

// Of either sign, and from 2^-40 to 2^23.
template <class T> __device__ T input(uint64_t seed) {
    uint64_t bits = mix(seed + 1);
    return ldexp(T(int64_t(bits)), int(bits % 8 ? bits / 8 % 8 : bits / 8 % 64 - 36) - 67);
}

// Which NaN comes out depends on the order of operands, and NVIDIA's compiler is free to swap those.
template <class T, class F> __global__ void apply() {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T x = input<T>(2 * i), y = input<T>(2 * i + 1), result = F()(x, y);
    atomicAdd(&digest, mix((isnan(result) ? 0 : bits_of(result)) + mix(i)));
}

template <class T, class F> unsigned long long run() {
    unsigned long long sum = 0;
    cudaMemcpyToSymbol(digest, &sum, sizeof sum);
    apply<T, F><<<COUNT / 256, 256>>>();
    cudaMemcpyFromSymbol(&sum, digest, sizeof sum);
    return sum;
}

#define ONE(X, f) X(f, f(x)) X(f##_within, f(x * y + 1) * y - x)
#define TWO(X, f) X(f, f(x, y)) X(f##_within, f(x * x - y, y * 3) * x + y)
#define FORMULAS(X)                                                                                \
    ONE(X, acos) ONE(X, acosh) ONE(X, asin) ONE(X, asinh) ONE(X, atan) ONE(X, atanh) ONE(X, cbrt)  \
    ONE(X, cos) ONE(X, cosh) ONE(X, cospi) ONE(X, cyl_bessel_i0) ONE(X, erf) ONE(X, erfc)          \
    ONE(X, erfcinv) ONE(X, erfcx) ONE(X, erfinv) ONE(X, exp) ONE(X, exp10) ONE(X, exp2)            \
    ONE(X, expm1) ONE(X, j0) ONE(X, j1) ONE(X, lgamma) ONE(X, log) ONE(X, log10) ONE(X, log1p)     \
    ONE(X, log2) ONE(X, logb) ONE(X, normcdf) ONE(X, normcdfinv) ONE(X, rcbrt) ONE(X, round)       \
    ONE(X, rsqrt) ONE(X, sin) ONE(X, sinh) ONE(X, sinpi) ONE(X, sqrt) ONE(X, tan) ONE(X, tanh)     \
    ONE(X, tgamma) ONE(X, y0) ONE(X, y1) TWO(X, atan2) TWO(X, fdim) TWO(X, fmod) TWO(X, hypot)     \
    TWO(X, nextafter) TWO(X, pow) TWO(X, remainder)

#define DEFINE(name, formula)                                                                      \
    struct Of_##name {                                                                             \
        template <class T> __device__ T operator()(T x, T y) { return formula; }                   \
    };
FORMULAS(DEFINE)

int main() {
#define PRINT(name, formula)                                                                       \
    printf("%s: %016llx %016llx\n", #formula, run<float, Of_##name>(), run<double, Of_##name>());
    FORMULAS(PRINT)
    return cudaDeviceSynchronize() != cudaSuccess;
}
