// What the self-checking programs share.
#pragma once
#include <cstdio>
#include <cstdlib>

// Zeroed managed memory.
template <typename T> T *zeros(size_t count) {
    T *memory;
    cudaMallocManaged(&memory, count * sizeof(T));
    cudaMemset(memory, 0, count * sizeof(T));
    return memory;
}

// Waits for the device, and stops the program unless `values[i] == expected(i)` for every i.
template <typename T, typename F>
void check(const char *what, const T *values, int count, F expected) {
    if (cudaError_t error = cudaDeviceSynchronize()) {
        printf("%s: %s\n", what, cudaGetErrorName(error));
        exit(1);
    }
    for (int i = 0; i < count; i++) {
        if (values[i] != T(expected(i))) {
            printf("%s: [%d] is %g and not %g\n", what, i, double(values[i]), double(expected(i)));
            exit(1);
        }
    }
}
