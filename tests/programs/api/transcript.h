// Most programs here print what each call returns. The `.out` file beside such a one is what it
// printed on a real GPU, and `record` makes those again.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

// Prints an expression and its value.
#define SHOW(...) printf("%s -> %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

// Stops the program unless a call succeeds.
#define MUST(...)                                                            \
    do {                                                                     \
        if (int code = (__VA_ARGS__)) {                                      \
            printf("line %d: %s -> %d\n", __LINE__, #__VA_ARGS__, code);     \
            exit(EXIT_FAILURE);                                              \
        }                                                                    \
    } while (0)

// Prints what a launch left as the last error.
#define LAUNCH(...) \
    (cudaGetLastError(), __VA_ARGS__, printf("%s -> %d\n", #__VA_ARGS__, cudaGetLastError()))

// Runs a function under a heading.
#define SECTION(function) (printf("# %s\n", #function), function())

// Runs a function under a heading, in a process of its own. CUDA must not have been used yet.
#define APART(function) (printf("# %s\n", #function), join(spawn(function)))

template <class Function> pid_t spawn(Function function) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        function();
        exit(EXIT_SUCCESS);
    }
    return child;
}

inline void join(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    if (status != 0) printf("ended with status %d\n", status & 0x7f ? status & 0x7f : status);
}

// A copy of one value in device memory.
template <class T> T fetch(const T *device) {
    T value;
    MUST(cudaMemcpy(&value, device, sizeof value, cudaMemcpyDefault));
    return value;
}

// Zeroed device memory.
template <class T> T *zeros(size_t count = 1) {
    T *device;
    MUST(cudaMalloc(&device, count * sizeof(T)));
    MUST(cudaMemset(device, 0, count * sizeof(T)));
    MUST(cudaDeviceSynchronize());
    return device;
}
