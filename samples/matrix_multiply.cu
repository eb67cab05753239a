// Multiplies two matrices through tiles in shared memory, and times that with events.
#include <cmath>

#include "check.h"

constexpr int TILE = 16;

__global__ void multiply(const float *a, const float *b, float *product, int n) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;

    float sum = 0;
    for (int base = 0; base < n; base += TILE) {
        a_tile[y][x] = row < n && base + x < n ? a[row * n + base + x] : 0;
        b_tile[y][x] = column < n && base + y < n ? b[(base + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum = fmaf(a_tile[y][k], b_tile[k][x], sum);
        __syncthreads();
    }
    if (row < n && column < n)
        product[row * n + column] = sum;
}

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 100;
    float *a, *b, *product;
    for (float **matrix : {&a, &b, &product})
        CHECK(cudaMallocManaged(matrix, sizeof(float) * n * n));
    for (int i = 0; i < n * n; i++) {
        a[i] = sinf(i);
        b[i] = cosf(i);
    }

    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    int tiles = (n + TILE - 1) / TILE;
    CHECK(cudaEventRecord(start));
    multiply<<<dim3(tiles, tiles), dim3(TILE, TILE)>>>(a, b, product, n);
    CHECK(cudaGetLastError());
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    float milliseconds;
    CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
    printf("%d x %d in %.2f ms\n", n, n, milliseconds);

    // The host does the same operations in the same order, so the bits must match.
    long wrong = 0;
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int k = 0; k < n; k++)
                sum = fmaf(a[row * n + k], b[k * n + column], sum);
            wrong += product[row * n + column] != sum;
        }
    for (float *matrix : {a, b, product})
        CHECK(cudaFree(matrix));
    return verdict("matrix_multiply", wrong);
}
