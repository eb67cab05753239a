#include <mma.h>

using namespace nvcuda::wmma;

constexpr int TILE = 16;

// c = a * b for square half-precision matrices, one tile of c to a warp. n is a multiple of TILE.
extern "C" __global__ void wmma_gemm(int n, const half *a, const half *b, float *c) {
    int col = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * TILE;
    int row = (blockIdx.y * blockDim.y + threadIdx.y) * TILE;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> a_tile;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> b_tile;
    fragment<accumulator, TILE, TILE, TILE, float> sum;

    fill_fragment(sum, 0.0f);
    for (int base = 0; base < n; base += TILE) {
        load_matrix_sync(a_tile, a + row * n + base, n);
        load_matrix_sync(b_tile, b + base * n + col, n);
        mma_sync(sum, a_tile, b_tile, sum);
    }
    store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
}
