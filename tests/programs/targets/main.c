/* Launches the kernels of kernels.cu from the object that `rouge compile` makes, with no CUDA. */
#include <assert.h>
#include <stdio.h>

#include "kernels.h"

enum { N = 384 };

static rouge_dim3 dim(uint32_t x, uint32_t y) {
    rouge_dim3 size = {x, y, 1};
    return size;
}

static void evaluate(void) {
    struct { signed char sign; double slope, intercept; } line = {-1, 0.5, 3};
    float x[N], *from = x;
    double y[N] = {0}, *to = y;
    int n = 250;
    void *args[] = {&n, &line, &from, &to};
    for (int i = 0; i < N; i++)
        x[i] = i;
    assert(rouge_launch_evaluate(dim(3, 1), dim(100, 1), 0, args) == ROUGE_SUCCESS);
    for (int i = 0; i < N; i++)
        assert(y[i] == (i < n ? -(i / 2.0 + 3) : 0));
    assert(rouge_launch_evaluate(dim(1, 1), dim(1025, 1), 0, args) == ROUGE_BAD_CONFIGURATION);
}

static void sum(void) {
    unsigned values[N], *from = values, expected = 0;
    int *weights = (int *)rouge_variable_weights;
    void *args[] = {&from};
    assert(weights[1] == 2);
    weights[3] = 7;
    for (int i = 0; i < N; i++)
        expected += (values[i] = i) * weights[i % 4];
    assert(rouge_launch_sum(dim(4, 1), dim(96, 1), 3 * sizeof(unsigned), args) == ROUGE_SUCCESS);
    assert(*(unsigned *)rouge_variable_total == expected);
}

static void recurse(void) {
    const int fibonacci[11] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55};
    int out[35], *to = out;
    void *args[] = {&to};
    assert(rouge_launch_recurse(dim(1, 1), dim(7, 5), 0, args) == ROUGE_SUCCESS);
    for (int i = 0; i < 35; i++)
        assert(out[i] == fibonacci[i % 11] + 20);
    to = NULL;
    assert(rouge_launch_recurse(dim(1, 1), dim(7, 5), 0, args) == ROUGE_TRAP);
}

int main(void) {
    evaluate();
    sum();
    recurse();
    puts("ok");
    return 0;
}
