// Synchronises a grid as numba-cuda does, through the device runtime's functions.
#include <cstdio>

constexpr int BLOCKS = 2, THREADS = 64, N = BLOCKS * THREADS, ROUNDS = 9;

__managed__ int rows[ROUNDS + 1][N];

// Each row is the one before it, reversed, so every block reads what the other wrote.
__global__ void reverse() {
    unsigned long long grid = cudaCGGetIntrinsicHandle(cudaCGScopeGrid);
    int i = blockIdx.y * THREADS + threadIdx.y * blockDim.x + threadIdx.x;
    rows[0][i] = i;
    for (int round = 1; round <= ROUNDS; round++) {
        cudaCGSynchronize(grid, 0);
        rows[round][i] = rows[round - 1][N - 1 - i] + 1;
    }
}

int main() {
    cudaLaunchCooperativeKernel((void *)reverse, dim3(1, BLOCKS), dim3(THREADS / 4, 4), nullptr);
    cudaDeviceSynchronize();
    int wrong = 0;
    for (int i = 0; i < N; i++)
        wrong += rows[ROUNDS][i] != N - 1 - i + ROUNDS;
    printf("%d wrong\n", wrong);
}
