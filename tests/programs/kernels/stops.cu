// Stops a kernel in the way that its argument names, and prints the error.
#include <cassert>
#include <cstdio>

__device__ int descend(int depth, int *out) {
    return depth < 0 ? 0 : out[depth % 2] = descend(depth + 1, out) + 1;
}

__global__ void stop(char how, int *out) {
    printf("before\n");
    if (how == 'a') assert(threadIdx.x != 1);
    if (how == 't') __trap();
    if (how == 'o') descend(0, out);
}

int main(int, char **args) {
    int *out;
    cudaMalloc(&out, 8);
    stop<<<1, 2>>>(args[1][0], out);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
