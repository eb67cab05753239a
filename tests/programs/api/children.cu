// Kernels that launch kernels. It needs -rdc=true.
#include "transcript.h"

struct Digits {
    char values[3];
    double scale;
};

__global__ void append(long long *number, int digit) { *number = *number * 10 + digit; }
__global__ void append_all(Digits digits, long long *number) {
    for (char digit : digits.values) *number = *number * 10 + digit * digits.scale;
}

__global__ void middle(long long *number) {
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, 3);
    append<<<1, 1>>>(number, 2);
}

__global__ void parent(long long *number) {
    *number = 1;
    append_all<<<1, 1, 0, cudaStreamTailLaunch>>>({{2, 3, 4}, 2.0}, number);
    middle<<<1, 1>>>(number);
}

__global__ void tree(int depth, int *nodes) {
    atomicAdd(nodes, 1);
    if (depth == 0) return;
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    tree<<<1, 2, 0, stream>>>(depth - 1, nodes);
    cudaStreamDestroy(stream);
}

__global__ void calls(int *results) {
    tree<<<1, 2000>>>(0, results);
    results[0] = cudaPeekAtLastError();
    results[1] = cudaGetLastError();
    results[2] = cudaGetLastError();
    cudaDeviceGetAttribute(&results[3], cudaDevAttrWarpSize, 0);
}

int main() {
    long long *number = zeros<long long>();
    parent<<<1, 1>>>(number);
    append<<<1, 1>>>(number, 9);
    SHOW(fetch(number));
    int *nodes = zeros<int>(), *results = zeros<int>(4);
    tree<<<2, 1>>>(5, nodes);
    SHOW(fetch(nodes));
    calls<<<1, 1>>>(results);
    for (int i = 0; i < 4; i++) SHOW(fetch(results + i));
}
