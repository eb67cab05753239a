// Of two kernels in a module, one has an instruction that no GPU has. ptxas would refuse it, so
// the tests put it there afterwards, in place of the `brev`.
#include <cstdio>

__global__ void good(unsigned *x) { *x += 1; }
__global__ void bad(unsigned *x) { *x = __brev(*x); }

int main() {
    unsigned *x;
    cudaMallocManaged(&x, sizeof *x);
    *x = 0;
    good<<<1, 1>>>(x);
    bad<<<1, 1>>>(x);
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
    good<<<1, 1>>>(x);
    const char *status = cudaGetErrorName(cudaDeviceSynchronize());
    printf("%s %u\n", status, *x);
}
