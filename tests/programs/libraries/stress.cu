// Calls the libraries from 32 threads, `stress CALLS` times in all, and then from a forked child. It
// prints how many bytes of heap the second half of those calls gained.
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define OK(call) ((call) == 0 ? 0 : (printf("line %d failed\n", __LINE__), exit(1), 0))

constexpr int THREADS = 32, N = 8, CALLS_IN_A_TURN = 4;

void work(int turns) {
    const float one = 1, ones[N] = {1, 1, 1, 1, 1, 1, 1, 1};
    float *sum, *noise, *column, total;
    cudaStream_t stream;
    cublasHandle_t blas;
    curandGenerator_t generator;
    cufftHandle plan;
    OK(cudaMalloc(&sum, 4) || cudaMalloc(&noise, 8 * N) || cudaMalloc(&column, 4 * N));
    OK(cudaStreamCreate(&stream) || cudaMemset(sum, 0, 4));
    OK(cudaMemcpy(column, ones, sizeof ones, cudaMemcpyDefault));
    OK(cublasCreate(&blas) || cublasSetStream(blas, stream));
    OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT) || curandSetStream(generator, stream));
    OK(cufftPlan1d(&plan, N, CUFFT_C2C, 1) || cufftSetStream(plan, stream));
    for (int turn = 0; turn < turns; turn++) {
        OK(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, N, &one, column, N, column, N, &one, sum, 1));
        OK(cublasSaxpy(blas, 1, &one, column, 1, sum, 1));
        OK(curandGenerateUniform(generator, noise, 2 * N));
        OK(cufftExecC2C(plan, (cufftComplex *)noise, (cufftComplex *)noise, CUFFT_FORWARD));
    }
    OK(cudaMemcpy(&total, sum, 4, cudaMemcpyDefault) || total != (N + 1) * turns);
    OK(cublasDestroy(blas) || curandDestroyGenerator(generator) || cufftDestroy(plan));
    OK(cudaStreamDestroy(stream) || cudaFree(sum) || cudaFree(noise) || cudaFree(column));
}

long heap_after(int calls) {
    std::vector<std::thread> threads;
    for (int index = 0; index < THREADS; index++)
        threads.emplace_back(work, calls / THREADS / CALLS_IN_A_TURN);
    for (std::thread &thread : threads)
        thread.join();
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

int main(int, char **arguments) {
    long first = heap_after(atoi(arguments[1]) / 2), second = heap_after(atoi(arguments[1]) / 2);
    cublasHandle_t blas;
    if (!fork())
        _exit(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS);
    int status;
    OK(wait(&status) < 0 || status);
    printf("%ld\n", second - first);
}
