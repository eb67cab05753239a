// One of NVIDIA's closed libraries, which has a stripped runtime of its own.
#include <cstdio>
#include <cublas_v2.h>

int main() {
    float values[] = {1, 2, 3, 4}, product = 0, *vector;
    cudaMalloc(&vector, sizeof values);
    cudaMemcpy(vector, values, sizeof values, cudaMemcpyHostToDevice);
    cublasHandle_t blas;
    if (cublasCreate(&blas) || cublasSdot(blas, 4, vector, 1, vector, 1, &product)) return 1;
    printf("%g\n", product);
}
