// Prints how many launches of a compute-bound kernel finish in a second. See `scaling`.
#include <chrono>
#include <cstdio>

__global__ void orbit(float *out, int steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = (i % 1000 + 1) / 1002.0f;
    for (int step = 0; step < steps; step++)
        x = 3.9f * x * (1.0f - x);
    out[i] = x;
}

// Launches for about `seconds`, and returns the rate.
static double rate(float *out, int blocks, double seconds) {
    auto start = std::chrono::steady_clock::now();
    for (int launches = 1;; launches++) {
        orbit<<<blocks, 256>>>(out, 4000);
        if (cudaDeviceSynchronize() != cudaSuccess)
            return 0;
        std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        if (elapsed.count() >= seconds)
            return launches / elapsed.count();
    }
}

int main() {
    const int blocks = 4096;
    float *out;
    if (cudaMalloc(&out, blocks * 256 * sizeof *out) != cudaSuccess)
        return 1;
    rate(out, blocks, 1);  // Long enough to reach the best tier.
    std::printf("%f\n", rate(out, blocks, 3));
    rate(out, blocks, 0.5);  // Keeps the load on while the other copies finish.
}
