// Error checking for the samples.
#pragma once

#include <cstdio>
#include <cstdlib>

// Stops the program if a call to the runtime API fails.
#define CHECK(call)                                                                          \
    do {                                                                                     \
        cudaError_t error = (call);                                                          \
        if (error != cudaSuccess) {                                                          \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error));   \
            exit(EXIT_FAILURE);                                                              \
        }                                                                                    \
    } while (0)

// Prints a sample's last line, and returns its exit status.
inline int verdict(const char *sample, long wrong) {
    if (wrong == 0)
        printf("%s: ok\n", sample);
    else
        printf("%s: %ld wrong results\n", sample, wrong);
    return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
