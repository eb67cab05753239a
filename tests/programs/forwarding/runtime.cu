// Prints what the runtime says, and how long a launch takes if there is a device.
#include <algorithm>
#include <chrono>
#include <cstdio>

__device__ int total;

__global__ void add(int amount) { atomicAdd(&total, amount); }

// The least, over many batches, of the nanoseconds that a launch keeps the host.
static double launch_time() {
    const int batch = 200;
    double least = 1e9;
    for (int round = 0; round < 500; round++) {
        auto began = std::chrono::steady_clock::now();
        for (int i = 0; i < batch; i++) add<<<1, 1>>>(0);
        std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - began;
        least = std::min(least, taken.count() / batch);
        cudaDeviceSynchronize();
    }
    return least;
}

int main(int count, char **) {
    cudaDeviceProp properties{};
    cudaError_t status = cudaGetDeviceProperties(&properties, 0);
    printf("%s: %s\n", cudaGetErrorName(status), properties.name);
    int sum = 0;
    add<<<3, 7>>>(2);
    status = cudaMemcpyFromSymbol(&sum, total, sizeof sum);
    printf("%s: %d\n", cudaGetErrorName(status), sum);
    if (count > 1) printf("%.0f ns a launch\n", launch_time());
}
