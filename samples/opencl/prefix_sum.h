// The input of prefix_sum.cl, and the check of its output.
#pragma once

#include <stdio.h>
#include <stdlib.h>

enum { GROUP = 64, COUNT = 100 * GROUP };

// Stops the program if an OpenCL or CUDA call returned an error.
#define CHECK(call) check_status((call), #call)

static void check_status(int status, const char *call) {
    if (status != 0) {
        fprintf(stderr, "%s returned %d\n", call, status);
        exit(EXIT_FAILURE);
    }
}

static int input(int i) { return i * i % 101; }

static int verdict(const char *sample, const int *sums) {
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += sums[i] != input(i) + (i % GROUP ? sums[i - 1] : 0);
    printf("%s: %s\n", sample, wrong ? "wrong results" : "ok");
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
