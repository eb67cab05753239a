// The approximate instructions, on every f32 input, or on every STEP-th. For each form it prints a
// digest of the results for each quarter of the inputs. Usage: approximate STEP
#include <cstdio>
#include <cstdlib>

using Bits = unsigned long long;

// A second operand, or the low half of an f64, is made from the first.
__device__ unsigned scrambled(unsigned x) {
    x = (x ^ x >> 15) * 0x2c1b3c6d;
    x = (x ^ x >> 12) * 0x297a2d39;
    return x ^ x >> 15;
}

template <class Form> __global__ void sum(Form form, unsigned step, Bits *sums) {
    Bits sum = 0;
    unsigned count = (1u << 30) / step, each = gridDim.x * blockDim.x;
    for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += each) {
        unsigned x = (blockIdx.y << 30) + at * step;
        Bits y = form(x);
        sum += Bits(scrambled(y ^ x) ^ y >> 32) * (x | 1);
    }
    atomicAdd(sums + blockIdx.y, sum);
}

template <class Form> void show(const char *name, unsigned step, Form form) {
    Bits *sums;
    cudaMallocManaged(&sums, 4 * sizeof *sums);
    cudaMemset(sums, 0, 4 * sizeof *sums);
    sum<<<dim3(64, 4), 256>>>(form, step, sums);
    if (cudaDeviceSynchronize())
        exit(1);
    printf("%s %016llx %016llx %016llx %016llx\n", name, sums[0], sums[1], sums[2], sums[3]);
}

#define SHOW(name, Type, operands, result, ...)                                                    \
    show(name, step, [] __device__(unsigned x) -> Bits {                                           \
        Type y;                                                                                    \
        asm(name operands : result(y) : __VA_ARGS__);                                              \
        return y;                                                                                  \
    })
#define UNARY(name) SHOW(name, unsigned, " %0, %1;", "=r", "r"(x))
#define BINARY(name) SHOW(name, unsigned, " %0, %1, %2;", "=r", "r"(scrambled(x)), "r"(x))
#define DOUBLE(name) SHOW(name, Bits, " %0, %1;", "=l", "l"(Bits(x) << 32 | scrambled(x)))
#define BOTH(KIND, name) KIND(name ".f32"), KIND(name ".ftz.f32")

int main(int, char **argv) {
    unsigned step = atoi(argv[1]);
    BOTH(UNARY, "rcp.approx"), BOTH(UNARY, "rsqrt.approx"), BOTH(UNARY, "sqrt.approx");
    BOTH(UNARY, "ex2.approx"), BOTH(UNARY, "lg2.approx");
    BOTH(UNARY, "sin.approx"), BOTH(UNARY, "cos.approx");
    BOTH(BINARY, "div.approx"), BOTH(BINARY, "div.full");
    UNARY("tanh.approx.f32"), UNARY("tanh.approx.f16x2"), UNARY("tanh.approx.bf16x2");
    UNARY("ex2.approx.f16x2"), UNARY("ex2.approx.ftz.bf16x2");
    DOUBLE("rcp.approx.ftz.f64"), DOUBLE("rsqrt.approx.ftz.f64"), DOUBLE("rsqrt.approx.f64");
}
