// Kernels that take more registers when they are compiled as if for linking. Their module is loaded
// in the middle of a capture.
#include <cstdio>
#include <initializer_list>

template <int N> __global__ void divide(double *numbers) {
    double own[N];
    for (int i = 0; i < N; i++) own[i] = numbers[i * 1024 + threadIdx.x];
    for (int round = 0; round < 100; round++)
        for (int i = 0; i < N; i++) own[i] = sqrt(own[i]) / own[(i + 1) % N];
    for (int i = 0; i < N; i++) numbers[i * 1024 + threadIdx.x] = own[i];
}

template <int... N> void launch(double *numbers, cudaStream_t stream) {
    for (auto kernel : {divide<N>...}) {
        int blocks = 0;
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, 32, 0);
        kernel<<<1, 1024, 0, stream>>>(numbers);
        printf("%d warps fit: %s\n", blocks, cudaGetErrorName(cudaGetLastError()));
    }
}

int main() {
    double *numbers;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaMalloc(&numbers, 32 * 1024 * sizeof(double));
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    launch<12, 14, 16, 17, 18>(numbers, stream);
    puts(cudaGetErrorName(cudaStreamEndCapture(stream, &graph)));
}
